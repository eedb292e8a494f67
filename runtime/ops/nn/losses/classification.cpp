#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/sizes/extents.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/nn/losses/losses.h"

// Losses whose targets are classes.
namespace relight {
namespace {

/// `scores`, which are `[classes]` or `[batch, classes, ...]`, widened and with the classes last.
Tensor classes_last(const Tensor& scores, const Tensor& weight) {
  check(scores.dim() > 0 && is_floating(scores.dtype()), "it needs floating-point scores for each class, not {}",
        scores);
  const Tensor result = movedim(widen(scores), scores.dim() == 1 ? 0 : 1, -1);
  check(!weight.defined() || weight.sizes() == Dims{result.size(-1)},
        "the weight must have an entry for each of {} classes", result.size(-1));
  return result;
}

/// The one class of each sample in `scores`, which have the classes last.
Tensor labels_for(const Tensor& scores, const Tensor& target) {
  const Dims samples(scores.sizes().begin(), scores.sizes().end() - 1);
  check((target.dtype() == DType::Long || target.dtype() == DType::Byte) &&
            (target.sizes() == samples || (samples.empty() && target.numel() == 1)),
        "the target must be Long or Byte, of the sizes {}, but is {}", samples, target);
  return reshape(cast(target, DType::Long), samples);
}

Tensor over_classes(const Tensor& terms) { return squeeze(sum(terms, {-1}), {-1}); }

Tensor weighted(const Tensor& terms, const Tensor& weight) { return weight.defined() ? terms * weight : terms; }

/// With `smoothing`, that share of the target is spread over all classes. The mean is weighted too.
Tensor negative_log_likelihood(const Tensor& log_probabilities, const Tensor& target, const Tensor& weight,
                               int64_t reduction, int64_t ignored, double smoothing) {
  const Tensor terms = weighted(classes_last(log_probabilities, weight), weight);
  const Tensor given = labels_for(terms, target);
  const Tensor counts = given != ignored;
  const Tensor labels = where(counts, given, 0);
  Tensor likelihoods = gather(terms, {labels});
  if (smoothing > 0) likelihoods = (likelihoods * (1 - smoothing)) + (over_classes(terms) * smoothing / terms.size(-1));
  const Tensor losses = where(counts, 0 - likelihoods, 0);
  if (loss_reduction(reduction) != LossReduction::Mean)
    return reduce_losses(packed(losses), reduction, log_probabilities.dtype());
  const Tensor shares = weight.defined() ? where(counts, gather(widen(weight), {labels}), 0) : counts;
  return cast(call<"aten::sum">(losses) / call<"aten::sum">(shares), log_probabilities.dtype());
}

/// The target is either a class for each sample, or a probability for each class.
Tensor cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction, int64_t ignored,
                     double smoothing) {
  check(smoothing <= 1, "label_smoothing must be between 0.0 and 1.0, but is {}", smoothing);
  const Tensor log_probabilities = call<"aten::log_softmax.int">(widen(self), self.dim() == 1 ? 0 : 1);
  if (target.sizes() != self.sizes()) {
    return cast(negative_log_likelihood(log_probabilities, target, weight, reduction, ignored, smoothing),
                self.dtype());
  }
  check(ignored < 0, "ignore_index cannot be used with probabilities as the target");
  Tensor wanted = classes_last(target, weight);
  if (smoothing > 0) wanted = (wanted * (1 - smoothing)) + (smoothing / static_cast<double>(wanted.size(-1)));
  const Tensor losses = 0 - over_classes(weighted(classes_last(log_probabilities, weight) * wanted, weight));
  return reduce_losses(losses, reduction, promote_types(self.dtype(), target.dtype()));
}

/// Unlike `relu`, it gives zero for NaN.
Tensor positive_part(const Tensor& gaps) { return where(gaps > 0, gaps, 0); }

/// The scores of one sample or of a batch, where a number stands for one class.
Tensor margin_scores(const Tensor& self, const Tensor& weight) {
  check(self.dim() <= 2, "the input must have at most 2 dimensions, but is {}", self);
  return classes_last(self.dim() == 0 ? unsqueeze(self, 0) : self, weight);
}

Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const Scalar& power, const Scalar& margin,
                         const Tensor& weight, int64_t reduction) {
  check(power == 1 || power == 2, "p must be 1 or 2, but is {}", power);
  const Tensor scores = margin_scores(self, weight);
  check_long_index(target);
  check(target.dim() <= 1, "the target must be a vector, but is {}", target);
  const Tensor labels = reshape(target, scores.dim() == 2 ? Dims{scores.size(0), 1} : Dims{1});
  const Tensor gaps = positive_part(margin - gather(unsqueeze(scores, -2), {labels}) + scores);
  const Tensor terms = where(iota(scores.size(-1)) == labels, 0, power == 1 ? gaps : gaps * gaps);
  const Tensor losses = over_classes(weight.defined() ? terms * gather(weight, {labels}) : terms) / scores.size(-1);
  return reduce_losses(reshape(losses, target.sizes()), reduction, self.dtype());
}

/// Each row of `target` lists the sample's classes, up to the first -1.
Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  const Tensor scores = margin_scores(self, {});
  check_long_index(target);
  check(with_a_dim(target).sizes() == scores.sizes(), "the target {} does not fit the input {}", target, self);
  const int64_t classes = scores.size(-1);
  const Tensor labels = unsqueeze(reshape(target, scores.sizes()), -1);
  // From here on, one dimension runs through the list and the last one through the classes.
  const Tensor slots = unsqueeze(iota(classes), -1);
  const Tensor is_listed = slots < amin(where(labels == -1, slots, classes), {-2});
  const Tensor is_other = sum(cast(is_listed & (labels == iota(classes)), DType::Long), {-2}) == 0;
  const Tensor all = unsqueeze(scores, -2);
  const Tensor gaps = positive_part(1 - gather(unsqueeze(all, -2), {where(is_listed, labels, 0)}) + all);
  return reduce_losses(over_classes(over_classes(where(is_listed & is_other, gaps, 0))) / classes, reduction,
                       self.dtype());
}

double log_add(double a, double b) {
  const double larger = std::max(a, b);
  return std::isinf(larger) ? larger : larger + std::log(std::exp(a - larger) + std::exp(b - larger));
}

/// The log of the probability that `[steps, classes]` spell `labels`, once repeats are merged and blanks dropped.
double spelling_likelihood(const Tensor& log_probabilities, std::span<const int64_t> labels, int64_t blank) {
  const int64_t classes = log_probabilities.size(1);
  std::vector<int64_t> states{blank};  // The labels, with a blank before and after each.
  for (const int64_t label : labels) states.insert(states.end(), {label, blank});
  for (const int64_t state : states)
    check(state >= 0 && state < classes, "the label {} is not one of {} classes", state, classes);
  std::vector<double> reached(states.size(), -HUGE_VAL);
  reached[0] = 0;
  for (int64_t step = 0; step < log_probabilities.size(0); ++step) {
    const double* const row = select(log_probabilities, 0, step).data<double>();
    for (int64_t i = std::ssize(states) - 1; i >= 0; --i) {
      if (i >= 1) reached[i] = log_add(reached[i], reached[i - 1]);
      if (i >= 2 && states[i] != states[i - 2]) reached[i] = log_add(reached[i], reached[i - 2]);
      reached[i] += row[states[i]];
    }
  }
  return labels.empty() ? reached[0] : log_add(reached.back(), reached[reached.size() - 2]);
}

Tensor spelling_losses_shape(const Tensor& log_probabilities, const Tensor& targets, const Dims& steps,
                             const Dims& lengths) {
  check(
      log_probabilities.dim() == 3 && log_probabilities.size(1) == std::ssize(steps) && lengths.size() == steps.size(),
      "the input {} does not fit the lengths {} and {}", log_probabilities, steps, lengths);
  check(category(targets.dtype()) == Category::Integer && (targets.dim() == 1 || targets.dim() == 2),
        "the targets must be integers in 1 or 2 dimensions, but are {}", targets);
  const auto add_lengths = [](int64_t total, int64_t length) { return bounded(total + bounded(length)); };
  check(
      targets.dim() == 2 || targets.numel() == std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, add_lengths),
      "the lengths {} do not add up to that of the targets {}", lengths, targets);
  return Tensor::meta(DType::Double, Dims{std::ssize(steps)});
}

/// `targets` has a padded row for each sequence, or all their labels one after another.
Tensor spelling_losses(const Tensor& log_probabilities, const Tensor& targets, const Dims& steps, const Dims& lengths,
                       int64_t blank) {
  const Tensor losses =
      Tensor::empty(DType::Double, spelling_losses_shape(log_probabilities, targets, steps, lengths).sizes());
  const Tensor inputs = contiguous(cast(log_probabilities, DType::Double));
  const Tensor labels = contiguous(cast(targets, DType::Long));
  for (int64_t i = 0, start = 0; i < losses.numel(); start += lengths[i++]) {
    const Tensor wanted =
        labels.dim() == 2 ? narrow(select(labels, 0, i), 0, 0, lengths[i]) : narrow(labels, 0, start, lengths[i]);
    losses.data<double>()[i] = -spelling_likelihood(narrow(select(inputs, 1, i), 0, 0, steps[i]),
                                                    std::span(wanted.data<int64_t>(), lengths[i]), blank);
  }
  return losses;
}

Dims lengths_from(const IValue& argument) {
  if (!argument.is_tensor()) return argument.to_dims();
  check(category(argument.to_tensor().dtype()) == Category::Integer, "the lengths must be integers, but are {}",
        argument.to_tensor());
  const Tensor lengths = contents(contiguous(cast(argument.to_tensor(), DType::Long)));
  return {lengths.data<int64_t>(), lengths.data<int64_t>() + lengths.numel()};
}

/// Connectionist temporal classification.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const IValue& input_lengths,
                const IValue& target_lengths, int64_t blank, int64_t reduction, bool zeroes_infinity) {
  const bool is_batched = log_probabilities.dim() == 3;
  const Dims lengths = lengths_from(target_lengths);
  Tensor losses = call<"relight::spelling_losses">(is_batched ? log_probabilities : unsqueeze(log_probabilities, 1),
                                                   targets, lengths_from(input_lengths), lengths, blank);
  if (zeroes_infinity) losses = where(losses == HUGE_VAL, 0, losses);
  if (loss_reduction(reduction) == LossReduction::Mean) {
    losses = losses / call<"aten::clamp_min">(index_tensor({lengths.begin(), lengths.end()}), 1);
  }
  return reduce_losses(is_batched ? losses : squeeze(losses, {0}), reduction, log_probabilities.dtype());
}

const Family family("classification", [](Library& library) {
  const std::string likelihood_arguments =
      "(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt ignore_index=-100) -> Tensor";
  const auto likelihood = [](const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                             int64_t ignored) {
    return negative_log_likelihood(self, target, weight, reduction, ignored, 0);
  };
  library.composite("aten::nll_loss" + likelihood_arguments, likelihood)
      .also("aten::nll_loss2d")
      .autocast(CastPolicy::Widen);
  library.composite("aten::nll_loss_nd" + likelihood_arguments, likelihood);
  library.composite(
      "aten::cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
      "SymInt ignore_index=-100, float label_smoothing=0.0) -> Tensor",
      cross_entropy);
  library
      .composite(
          "aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, "
          "int reduction=1) -> Tensor",
          multi_margin_loss)
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
                 multilabel_margin_loss)
      .autocast(CastPolicy::Widen);
  library
      .opaque(
          "relight::spelling_losses(Tensor log_probs, Tensor targets, int[] steps, int[] lengths, int blank) -> Tensor",
          spelling_losses_shape, spelling_losses)
      .checks_values();
  const auto ctc_schema = [](std::string_view overload, std::string_view lengths) {
    return fmt::format(
        "aten::ctc_loss.{0}(Tensor log_probs, Tensor targets, {1} input_lengths, {1} target_lengths, int blank=0, "
        "int reduction=1, bool zero_infinity=False) -> Tensor",
        overload, lengths);
  };
  library.composite({ctc_schema("IntList", "int[]"), ctc_schema("Tensor", "Tensor")}, ctc_loss);
});

}  // namespace
}  // namespace relight
