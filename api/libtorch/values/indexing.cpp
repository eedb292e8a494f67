#include "api/libtorch/include/tensors/indexing.h"

#include "api/libtorch/include/script/conversions.h"
#include "api/libtorch/include/tensors/functions.h"

namespace at::inline on_relight {
namespace indexing {

Slice::Slice(std::optional<int64_t> start, std::optional<int64_t> stop, std::optional<int64_t> step)
    : start_(start.value_or(0)), stop_(stop.value_or(INT64_MAX)), step_(step.value_or(1)) {
  TORCH_CHECK_VALUE(step_ != 0, "slice step cannot be zero");
}

TensorIndex::TensorIndex(const char* ellipsis) : choice_(Ellipsis) {
  TORCH_CHECK_VALUE(std::string_view(ellipsis) == "...", "Expected \"...\" to represent an ellipsis index, but got \"",
                    ellipsis, "\"");
}

}  // namespace indexing

namespace {

using indexing::TensorIndex;

bool is_mask(const Tensor& index) { return index.scalar_type() == kBool || index.scalar_type() == kByte; }

/// The number of a tensor's dimensions that `index` is for.
int64_t dimensions_taken(const TensorIndex& index) {
  const TensorIndex::Choice& choice = index.choice();
  if (const auto* tensor = std::get_if<Tensor>(&choice)) return is_mask(*tensor) ? tensor->dim() : 1;
  return std::holds_alternative<int64_t>(choice) || std::holds_alternative<indexing::Slice>(choice) ? 1 : 0;
}

/// Applies indices one after the other. Most give a view, and tensors are kept for one gather or scatter at the end.
class Selection {
 public:
  Selection(const Tensor& self, ArrayRef<TensorIndex> indices) : view_(self), spare_(self.dim()) {
    for (const TensorIndex& index : indices) spare_ -= dimensions_taken(index);
    TORCH_CHECK_INDEX(spare_ >= 0, "too many indices for tensor of dimension ", self.dim());
    for (const TensorIndex& index : indices) std::visit([&](const auto& choice) { apply(choice); }, index.choice());
  }

  Tensor read() const { return tensors_.empty() ? view_.alias() : view_.index(tensors_); }

  void write(Tensor values) const {
    if (!tensors_.empty()) return void(view_.index_put_(tensors_, values));
    while (values.dim() > view_.dim() && values.size(0) == 1) values = values[0];
    view_.copy_(values);
  }

 private:
  void apply(std::nullopt_t /*none*/) { view_ = view_.unsqueeze(dim_++); }
  void apply(indexing::EllipsisIndexType /*ellipsis*/) { dim_ += std::exchange(spare_, 0); }
  void apply(int64_t position) { view_ = view_.select(dim_, position); }
  void apply(const indexing::Slice& slice) { view_ = view_.slice(dim_++, slice.start(), slice.stop(), slice.step()); }

  /// A flag adds a dimension, of which it keeps the one item or none.
  void apply(bool flag) {
    view_ = view_.unsqueeze(dim_);
    keep(zeros({flag ? 1 : 0}, kLong));
  }

  void apply(const Tensor& index) {
    if (index.dim() > 0 || !isIntegralType(index.scalar_type(), true)) return keep(index);
    is_mask(index) ? apply(index.item<bool>()) : apply(index.item<int64_t>());
  }

  void keep(const Tensor& index) {
    for (; covered_ < dim_; ++covered_) tensors_.push_back(std::nullopt);
    tensors_.push_back(index);
    covered_ = dim_ += is_mask(index) ? index.dim() : 1;
  }

  Tensor view_;
  int64_t spare_;        ///< The number of dimensions that an ellipsis stands for.
  int64_t dim_ = 0;      ///< The dimension of `view_` that the next index is for.
  int64_t covered_ = 0;  ///< The number of dimensions that `tensors_` are for.
  List<std::optional<Tensor>> tensors_;
};

}  // namespace

Tensor Tensor::operator[](const Scalar& index) const {
  TORCH_CHECK_INDEX(index.isIntegral(false), "Can only index tensors with integral scalars");
  return select(0, index.toLong());
}

Tensor Tensor::operator[](const Tensor& index) const {
  TORCH_CHECK_INDEX(index.dim() == 0, "Can only index with tensors that are scalars (zero-dim)");
  return (*this)[index.item()];
}

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const { return Selection(*this, indices).read(); }

Tensor Tensor::index(std::initializer_list<TensorIndex> indices) const { return index(ArrayRef<TensorIndex>(indices)); }

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& values) {
  Selection(*this, indices).write(values);
  return *this;
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Scalar& value) {
  return index_put_(indices, scalar_tensor(value, scalar_type()));
}

Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices, const Tensor& values) {
  return index_put_(ArrayRef<TensorIndex>(indices), values);
}

Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices, const Scalar& value) {
  return index_put_(ArrayRef<TensorIndex>(indices), value);
}

}  // namespace at::inline on_relight
