#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/values/tensor.h"

namespace relight {

/// How the components of a nested tensor lie in its values. runtime/ops/nested/nested.h describes the forms.
struct Nesting {
  enum class Form : uint8_t { Strided, Packed, Padded };

  Form form = Form::Strided;
  int64_t ragged_dim = 0;
  bool is_jagged = false;  ///< Whether PyTorch would give it the layout `torch.jagged`.
};

/// The dense tensors that a *wrapper* stands for.
///
/// A wrapper has an element type and sizes, but its storage holds these in place of data. A dispatch key rewrites each
/// call on it as calls on its parts, so capture, gradients and the backends meet only dense tensors.
struct Parts {
  enum class Kind : uint8_t { Coo, Csr, Csc, Bsr, Bsc, Mkldnn, Nested, Batch };

  Kind kind;
  std::vector<Tensor> tensors;  ///< The last holds the elements, and any others say where those belong.
  bool is_coalesced = false;    ///< Whether the indices of a `Coo` are known to be sorted and distinct.
  Nesting nesting{};
};

/// The keys of the wrappers that have no strides, which are all but batched tensors.
inline constexpr DispatchKeySet layout_keys{DispatchKey::Sparse, DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrCUDA,
                                            DispatchKey::MkldnnCPU, DispatchKey::NestedTensor};

DispatchKey key_of(Parts::Kind kind);
/// A name such as `sparse_coo`, which is PyTorch's where that has a layout for the kind.
std::string_view to_string(Parts::Kind kind);
std::optional<Parts::Kind> kind_from_name(std::string_view name);
/// What a model gets as the `layout` of such a tensor.
int64_t layout_code(Parts::Kind kind);
/// The name of one of the parts, such as `col_indices` or `values`.
std::string_view part_name(const Parts& parts, size_t index);

inline bool wraps(const Tensor& tensor, Parts::Kind kind) {
  return tensor.is_wrapper() && tensor.parts()->kind == kind;
}
inline bool is_batched(const Tensor& tensor) { return wraps(tensor, Parts::Kind::Batch); }
/// Whether operators see it as dense, which they do with a batched tensor too.
inline bool has_strides(const Tensor& tensor) { return (tensor.keys() & layout_keys).empty(); }

/// A wrapper without strides. It does not check that the parts agree with each other or with `sizes`.
Tensor wrap(Parts parts, const Dims& sizes);
/// The same for parts that come from a caller. Throws unless they agree.
Tensor checked_wrap(Parts parts, const Dims& sizes);

/// A *batched* tensor: it has the sizes and strides of one item of the first dimension of `samples`, and stands for
/// all of those items. Its views are batched too.
Tensor batched(const Tensor& samples);
/// The reverse, for any view of a batched tensor.
Tensor samples_of(const Tensor& tensor);

/// The tensors from which `with_parts` makes `wrapper` again. For a batched tensor, that is a new handle of its
/// samples.
std::vector<Tensor> dense_parts(const Tensor& wrapper);
/// A wrapper like `model`, with its sizes unless it is batched, around other parts.
Tensor with_parts(const Tensor& model, std::vector<Tensor> parts);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Parts::Kind);
