#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

Tensor embedding(const Tensor& weight, const Tensor& indices) {
  check(weight.dim() == 2, "the weight must have 2 dimensions, but is {}", weight);
  check_index(indices);
  if (weight.size(1) == 0) check_unread_index(indices, weight.size(0));
  return gather(transpose(weight, 0, 1), {unsqueeze(indices, -1)});
}

Tensor embedding_renorm(const Tensor& self, const Tensor& indices, double max_norm, double norm_type) {
  check(self.dim() == 2, "the weight must have 2 dimensions, but is {}", self);
  const Tensors used = {as_vector(indices)};
  const Tensor rows = call<"aten::index.Tensor">(self, used);
  const Tensor norms = call<"aten::linalg_vector_norm">(rows, norm_type, Dims{1}, true);
  return scatter(self, used, where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows), Combine::Replace, true);
}

using Ignored = const IValue&;
using BagResults = std::tuple<Tensor, Tensor, Tensor, Tensor>;

/// The results after the first exist for gradients, and PyTorch's depend on which kernel it picks. Here they are the
/// bag of each index, the size of each bag, and zeros.
BagResults embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets, int64_t mode,
                         const Tensor& sample_weights, bool include_last_offset, std::optional<int64_t> padding) {
  static constexpr std::array reductions = {"sum", "mean", "amax"};
  check(mode >= 0 && mode < std::ssize(reductions), "the mode must be 0, 1 or 2, but is {}", mode);
  check(offsets.dim() == 1 && (offsets.numel() > 0 || !include_last_offset), "the offsets {} delimit no bags", offsets);
  check(is_floating(weight.dtype()), "the weight must be floating-point, but is {}", weight);
  check_same_dtype({weight, sample_weights});
  const DType index_type = promote_types(indices.dtype(), offsets.dtype());
  const Tensor words = as_vector(cast(indices, index_type));
  Tensor rows = embedding(weight, words);
  if (sample_weights.defined()) {
    check(mode == 0, "per_sample_weights need the mode 'sum'");
    rows = rows * reshape(sample_weights, {words.numel(), 1});
  }

  // Padding, and whatever follows the last offset, go to one more bag, which is then dropped.
  check(!padding || (*padding >= -weight.size(0) && *padding < weight.size(0)), "padding_idx is not a row of {}",
        weight);
  const Size count = offsets.numel() - (include_last_offset ? 1 : 0);
  Tensor bags =
      call<"aten::bucketize.Tensor">(iota(words.numel()), offsets, false, true) - (offsets.numel() > 0 ? 1 : 0);
  if (padding) bags = where(words == (*padding < 0 ? *padding + weight.size(0) : Size(*padding)), count, bags);
  const Tensor zeros = full(Dims{count + 1, weight.size(1)}, 0, weight.dtype());
  const Tensor reduced = scatter_reduce(zeros, {bags}, rows, reductions[mode], mode == 0);
  const Tensor sizes =
      scatter(full(Dims{count + 1}, 0, DType::Long), {bags}, Tensor::scalar(1, DType::Long), Combine::Add);
  return {packed(narrow(reduced, 0, 0, count)), bags, packed(narrow(sizes, 0, 0, count)),
          full(Dims{count}, 0, DType::Long)};
}

Tensor one_hot(const Tensor& self, Size classes) {
  check(self.dtype() == DType::Long, "the classes must be Long, but are {}", self.dtype());
  if (classes == -1) {
    check(self.numel() > 0, "the number of classes cannot be inferred from an empty tensor");
    classes = item(call<"aten::max">(self) + 1).to_int();
  }
  check(classes > 0, "the number of classes must be positive, but is {}", classes);
  const Tensor all = iota(classes);
  const Tensor checked = gather(all, {unsqueeze(self, -1)});  // Changes nothing, but fails on a class out of range.
  return cast(checked == all, DType::Long);
}

const Family family("embeddings", [](Library& library) {
  library.composite(
      "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
      "bool sparse=False) -> Tensor",
      embedding);
  library
      .composite("aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor",
                 embedding_renorm)
      .in_place();
  library.composite("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", one_hot);

  library.composite(
      "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, "
      "bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False) -> (Tensor, Tensor, Tensor, "
      "Tensor)",
      [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, Ignored, int64_t mode, Ignored,
         const Tensor& sample_weights, bool include_last) {
        return embedding_bag(weight, indices, offsets, mode, sample_weights, include_last, std::nullopt);
      });
  library.composite(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq, int "
      "mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? padding_idx) -> (Tensor, Tensor, "
      "Tensor, Tensor)",
      [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, Ignored, int64_t mode, Ignored,
         const Tensor& sample_weights, bool include_last, std::optional<int64_t> padding) {
        return embedding_bag(weight, indices, offsets, mode, sample_weights, include_last, padding);
      });
  library
      .composite(
          "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int "
          "mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int "
          "padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
          [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, Ignored, int64_t mode, Ignored,
             const Tensor& sample_weights, bool include_last, int64_t padding) {
            return embedding_bag(weight, indices, offsets, mode, sample_weights, include_last,
                                 padding < 0 ? std::nullopt : std::optional(padding));
          })
      .also("aten::_embedding_bag_forward_only");
});

}  // namespace
}  // namespace relight
