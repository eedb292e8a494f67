#include "ir/sizes/extents.h"
#include "ir/types/dtype_traits.h"
#include "ir/values/element_values.h"
#include "ir/values/quantizer.h"
#include "ir/values/sparse.h"
#include "runtime/devices.h"
#include "runtime/dispatch/formula.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/nested/nested.h"

namespace relight {
namespace {

const Tensor& unless_nested(const Tensor& self) {
  check(!is_nested(self), "each component of a nested tensor has its own sizes and strides; unbind it first");
  return self;
}

Size element_count(const Tensor& self) { return is_nested(self) ? nested::numel(self) : self.numel(); }

bool is_contiguous_as(const Tensor& self, int64_t format) {
  const auto wanted = static_cast<MemoryFormat>(format);
  if (is_nested(self)) return wanted == MemoryFormat::Contiguous && nested::is_contiguous(self);
  if (wanted != MemoryFormat::ChannelsLast && wanted != MemoryFormat::ChannelsLast3d) return self.is_contiguous();
  return self.dim() == (wanted == MemoryFormat::ChannelsLast ? 4 : 5) &&
         self.geometry().is_dense_in(channels_last_order(self.dim()));
}

void define_geometry(Library& library) {
  library
      .builtin(
          "aten::size.int(Tensor self, int dim) -> int",
          [](const Tensor& self, int64_t dim) { return is_nested(self) ? nested::size(self, dim) : self.size(dim); })
      .also("aten::sym_size");
  library.builtin("aten::size(Tensor self) -> int[]", [](const Tensor& self) { return unless_nested(self).sizes(); })
      .also("aten::sym_size")
      .also("prim::shape");
  library
      .builtin("aten::stride.int(Tensor self, int dim) -> int",
               [](const Tensor& self, int64_t dim) { return unless_nested(self).stride(dim); })
      .also("aten::sym_stride");
  library
      .builtin("aten::stride(Tensor self) -> int[]", [](const Tensor& self) { return unless_nested(self).strides(); })
      .also("aten::sym_stride");
  library.builtin("aten::dim(Tensor self) -> int", [](const Tensor& self) { return self.dim(); });
  library.builtin("aten::numel(Tensor self) -> int", element_count).also("aten::sym_numel");
  library.builtin("aten::len.Tensor(Tensor t) -> int", [](const Tensor& self) {
    check(self.dim() > 0, "a tensor without dimensions has no length");
    return self.size(0);
  });
  library.builtin("aten::is_contiguous(Tensor self) -> bool", [](const Tensor& self) {
    return is_nested(self) ? nested::is_contiguous(self) : self.is_contiguous() || wraps(self, Parts::Kind::Mkldnn);
  });
  library.builtin({"aten::is_contiguous.memory_format(Tensor self, MemoryFormat memory_format) -> bool",
                   "aten::sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> SymBool"},
                  is_contiguous_as);
  library.builtin("aten::is_non_overlapping_and_dense(Tensor self) -> bool",
                  [](const Tensor& self) { return self.geometry().is_dense(); });
  library.builtin("aten::is_same_size(Tensor self, Tensor other) -> bool", [](const Tensor& self, const Tensor& other) {
    return is_nested(self) || is_nested(other) ? nested::have_same_sizes(self, other) : self.sizes() == other.sizes();
  });
  library.builtin("aten::storage_offset(Tensor self) -> int", [](const Tensor& self) { return self.offset(); })
      .also("aten::sym_storage_offset")
      .ends_region();
  library
      .builtin(
          "aten::is_set_to(Tensor self, Tensor tensor) -> bool",
          [](const Tensor& a, const Tensor& b) { return a.storage() == b.storage() && a.geometry() == b.geometry(); })
      .ends_region();
  library.builtin("aten::broadcast_shapes(int[] a, int[] b) -> int[]", broadcast_sizes).also("aten::_infer_size");
}

void define_element_types(Library& library) {
  library.builtin("prim::dtype(Tensor a) -> int", [](const Tensor& self) {
    return self.is_quantized() ? IValue(static_cast<int64_t>(quantizer_of(self).type)) : IValue(self.dtype());
  });
  library.builtin("aten::element_size(Tensor self) -> int", [](const Tensor& self) { return size_of(self.dtype()); })
      .also("prim::itemsize");
  library.builtin("prim::nbytes(Tensor a) -> int",
                  [](const Tensor& self) { return element_count(self) * size_of(self.dtype()); });
  library.builtin("aten::is_floating_point(Tensor self) -> bool",
                  [](const Tensor& self) { return is_floating(self.dtype()); });
  library.builtin("aten::is_complex(Tensor self) -> bool", [](const Tensor& self) { return is_complex(self.dtype()); });
  library.builtin("aten::is_signed(Tensor self) -> bool", [](const Tensor& self) {
    const DType dtype = self.dtype();
    return !is_unsigned(dtype) && dtype != DType::Bool && dtype != DType::Float8E8M0Fnu;
  });
  library.builtin({"aten::result_type.Tensor(Tensor tensor, Tensor other) -> ScalarType",
                   "aten::result_type.Scalar(Tensor tensor, Scalar other) -> ScalarType",
                   "aten::result_type.Scalar_Tensor(Scalar scalar, Tensor tensor) -> ScalarType",
                   "aten::result_type.Scalar_Scalar(Scalar scalar1, Scalar scalar2) -> ScalarType"},
                  [](Args operands) { return result_type(operands); });
  library.builtin("aten::promote_types(ScalarType type1, ScalarType type2) -> ScalarType", promote_types);
  library.builtin("aten::can_cast(ScalarType from_, ScalarType to) -> bool",
                  [](DType from, DType to) { return category(from) <= category(to); });
}

void define_devices(Library& library) {
  library.builtin("prim::device(Tensor a) -> Device", observed_device);
  library.builtin("aten::get_device(Tensor self) -> int",
                  [](const Tensor& self) { return int64_t{observed_device(self).index}; });
  for (const DeviceType type :
       {DeviceType::CPU, DeviceType::CUDA, DeviceType::MPS, DeviceType::XPU, DeviceType::Meta}) {
    library.builtin(fmt::format("prim::is_{}(Tensor a) -> bool", to_string(type)),
                    [type](const Tensor& self) { return observed_device(self).type == type; });
  }
  library.builtin("aten::device(str a) -> Device", [](const std::string& text) { return Device::parse(text); });
  library.builtin("aten::device.with_index(str type, int index) -> Device", [](const std::string& type, int64_t index) {
    return Device::parse(fmt::format("{}:{}", type, index));
  });
  library.builtin("prim::type(Device self) -> str", [](Device device) { return std::string(to_string(device.type)); });
  library.builtin("prim::index(Device self) -> int?",
                  [](Device device) { return device.index < 0 ? IValue() : IValue(int64_t{device.index}); });
}

void define_representation(Library& library) {
  library.builtin("prim::layout(Tensor a) -> Layout", [](const Tensor& self) {
    constexpr int64_t jagged = 7;
    if (is_nested(self) && nested::is_jagged(self)) return jagged;
    return self.is_wrapper() ? layout_code(self.parts()->kind) : 0;
  });
  library.builtin("aten::sparse_dim(Tensor self) -> int",
                  [](const Tensor& self) { return is_sparse(self) ? SparseForm(self).sparse_dims : 0; });
  library.builtin("aten::dense_dim(Tensor self) -> int",
                  [](const Tensor& self) { return is_sparse(self) ? SparseForm(self).dense_dims : self.dim(); });
  using enum Parts::Kind;
  for (const auto& [name, kind] :
       {std::pair("sparse", Coo), {"sparse_csr", Csr}, {"mkldnn", Mkldnn}, {"nested", Nested}})
    library.builtin(fmt::format("prim::is_{}(Tensor self) -> bool", name),
                    [kind](const Tensor& self) { return wraps(self, kind); });
  library.builtin("prim::name(Tensor a) -> str?", [] {});
  Schemas never{"aten::is_pinned(Tensor self, Device? device=None) -> bool"};
  for (const char* name :
       {"prim::is_vulkan", "prim::is_xla", "prim::is_ipu", "prim::is_mtia", "prim::is_maia", "aten::is_inference",
        "aten::is_distributed", "aten::retains_grad", "aten::cudnn_is_acceptable"}) {
    never.push_back(fmt::format("{}(Tensor self) -> bool", name));
  }
  library.builtin(never, [] { return false; });
}

/// The elements from `offset` on, along the dimensions from `dim` on, as nested lists of `type`.
IValue nested_list(const Tensor& tensor, const TypePtr& type, int64_t dim, int64_t offset) {
  const DType dtype = tensor.dtype();
  if (dim == tensor.dim()) return exact_element(Scalar::load(tensor.bytes() + offset * size_of(dtype), dtype), dtype);
  const Nested nested;
  std::vector<IValue> items;
  require_room<IValue>(tensor.size(dim));
  items.reserve(tensor.size(dim));
  for (int64_t i = 0; i < tensor.size(dim); ++i) {
    items.push_back(nested_list(tensor, type->element(), dim + 1, offset + i * tensor.stride(dim)));
  }
  return IValue::list(type->element(), std::move(items));
}

IValue to_list(const Tensor& self, int64_t depth, const std::string& item_type) {
  constexpr std::array kinds{TypeKind::Bool, TypeKind::Int, TypeKind::Float, TypeKind::Complex};
  TypePtr type = Type::of(kinds[static_cast<size_t>(category(self.dtype()))]);
  check(type->name() == item_type, "the list is annotated with another element type than the tensor has");
  check(depth == self.dim(), "the list is annotated with another depth than the tensor has dimensions");
  require_room<IValue>(self.numel());
  for (int64_t i = 0; i < depth; ++i) type = Type::list(type);
  return nested_list(contents(self), type, 0, 0);
}

const Family family("queries", [](Library& library) {
  define_geometry(library);
  define_element_types(library);
  define_devices(library);
  define_representation(library);
  library.builtin("prim::tolist(Tensor self, int depth, str item_type) -> Any", to_list);
  library.builtin("aten::_tensor_to_list(Tensor self) -> int[]",
                  [](const Tensor& self) { return to_list(self, 1, "int"); });
});

}  // namespace
}  // namespace relight
