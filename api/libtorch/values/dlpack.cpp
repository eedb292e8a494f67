#include "api/libtorch/include/tensors/dlpack.h"

#include "api/libtorch/include/tensors/functions.h"

// The layouts are those of DLPack 1.0.

namespace relight::libtorch::dlpack {

constexpr uint32_t major_version = 1;
constexpr int32_t cpu = 1;

enum class Code : uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Complex = 5, Bool = 6 };

struct Description {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  Code code;
  uint8_t bits;
  uint16_t lanes;
  int64_t* sizes;
  int64_t* strides;  ///< Null means row-major.
  uint64_t byte_offset;
};

}  // namespace relight::libtorch::dlpack

namespace dlpack = relight::libtorch::dlpack;

struct DLManagedTensor {
  dlpack::Description description;
  void* owner;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  uint32_t major_version = dlpack::major_version;
  uint32_t minor_version = 0;
  void* owner;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  dlpack::Description description;
};

namespace at::inline on_relight {
namespace {

using dlpack::Code;
using Element = std::pair<ScalarType, Code>;

constexpr auto elements = std::to_array<Element>({{kBool, Code::Bool},
                                                  {kByte, Code::UInt},
                                                  {kUInt16, Code::UInt},
                                                  {kUInt32, Code::UInt},
                                                  {kUInt64, Code::UInt},
                                                  {kChar, Code::Int},
                                                  {kShort, Code::Int},
                                                  {kInt, Code::Int},
                                                  {kLong, Code::Int},
                                                  {kHalf, Code::Float},
                                                  {kFloat, Code::Float},
                                                  {kDouble, Code::Float},
                                                  {kBFloat16, Code::BFloat},
                                                  {kComplexHalf, Code::Complex},
                                                  {kComplexFloat, Code::Complex},
                                                  {kComplexDouble, Code::Complex}});

template <class Managed>
Managed* lend_out(const Tensor& tensor) {
  TORCH_CHECK(tensor.is_cpu() && tensor.layout() == kStrided, "DLPack takes only dense tensors on the CPU");
  const auto* const element = std::ranges::find(elements, tensor.scalar_type(), &Element::first);
  TORCH_CHECK(element != elements.end(), "DLPack has no type for ", tensor.scalar_type());

  struct Loan {
    Storage memory;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    Managed managed{};
  };
  void* const data = tensor.data_ptr();
  auto* const loan = new Loan{tensor.storage(), tensor.sizes().vec(), tensor.strides().vec()};
  loan->managed.description = {.data = data,
                               .device_type = dlpack::cpu,
                               .rank = static_cast<int32_t>(tensor.dim()),
                               .code = element->second,
                               .bits = static_cast<uint8_t>(8 * tensor.itemsize()),
                               .lanes = 1,
                               .sizes = loan->sizes.data(),
                               .strides = loan->strides.data()};
  loan->managed.owner = loan;
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->owner); };
  return &loan->managed;
}

template <class Managed>
Tensor borrow(Managed* managed) {
  const dlpack::Description& given = managed->description;
  TORCH_CHECK_NOT_IMPLEMENTED(given.device_type == dlpack::cpu, "the DLPack tensor is not on the CPU");
  const auto* const element = std::ranges::find_if(elements, [&](const Element& known) {
    return known.second == given.code && 8 * elementSize(known.first) == given.bits && given.lanes == 1;
  });
  TORCH_CHECK(element != elements.end(), "no element type is DLPack's code ", static_cast<int>(given.code), " with ",
              given.lanes, " lanes of ", static_cast<int>(given.bits), " bits");
  TORCH_CHECK(given.rank >= 0, "the DLPack tensor has ", given.rank, " dimensions");

  const auto rank = static_cast<size_t>(given.rank);
  return for_blob(given.data ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr, {given.sizes, rank})
      .strides(given.strides ? c10::OptionalIntArrayRef(IntArrayRef(given.strides, rank)) : std::nullopt)
      .deleter([managed](void* /*data*/) {
        if (managed->deleter) managed->deleter(managed);
      })
      .options(element->first)
      .make_tensor();
}

}  // namespace

DLManagedTensor* toDLPack(const Tensor& tensor) { return lend_out<DLManagedTensor>(tensor); }

DLManagedTensorVersioned* toDLPackVersioned(const Tensor& tensor) { return lend_out<DLManagedTensorVersioned>(tensor); }

Tensor fromDLPack(DLManagedTensor* managed) { return borrow(managed); }

Tensor fromDLPackVersioned(DLManagedTensorVersioned* managed) {
  TORCH_CHECK(managed->major_version == dlpack::major_version, "cannot read DLPack version ", managed->major_version);
  return borrow(managed);
}

}  // namespace at::inline on_relight
