#include "api/batching.h"

#include "ir/support/limits.h"
#include "ir/values/parts.h"
#include "runtime/capture/write_back.h"
#include "runtime/keys/vmap/samples.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

bool is_sequence(const IValue& value) { return value.is(Kind::Tuple) || value.is(Kind::List); }

void refuse_other_layouts(const IValue& value, std::string_view what) {
  for_each_value(value, [&](const IValue& part) {
    if (part.is_tensor() && !has_strides(part.to_tensor()))
      fail(ErrorKind::Usage, "vmap needs dense tensors, but {} holds a sparse, nested or Mkldnn one", what);
  });
}

/// Replaces the tensors of one argument by batched ones, and checks that all have as many samples.
class Batcher {
 public:
  IValue split(const IValue& value, const IValue& dims, const std::string& name) {
    const Nested nested;
    if (dims.is_none()) return value;
    if (dims.is(Kind::Int)) {
      refuse_other_layouts(value, fmt::format("the argument '{}'", name));
      return deep_copy(value, [&](const Tensor& tensor) { return split_tensor(tensor, dims.to_int(), name); });
    }
    const bool is_dict = dims.is(Kind::Dict) && value.is(Kind::Dict);
    const bool is_alike = is_dict || (is_sequence(dims) && is_sequence(value));
    std::vector<IValue> parts = is_alike ? parts_of(value) : std::vector<IValue>();
    if (!is_alike || parts.size() != parts_of(dims).size())
      fail(ErrorKind::Usage, "in_dims has {} for the argument '{}', which is {}", dims, name, value);
    for (size_t i = is_dict ? 1 : 0; i < parts.size(); i += is_dict ? 2 : 1) {
      const IValue* const entry = is_dict ? dims.to_dict().find(parts[i - 1]) : &dims.items()[i];
      if (!entry) fail(ErrorKind::Usage, "in_dims has no entry for {} of the argument '{}'", parts[i - 1], name);
      parts[i] = split(parts[i], *entry, name);
    }
    return container_like(value, std::move(parts));
  }

  Size count() const {
    if (!count_) fail(ErrorKind::Usage, "vmap needs a tensor among the positional arguments that in_dims splits");
    return *count_;
  }

 private:
  Tensor split_tensor(const Tensor& tensor, int64_t dim, const std::string& name) {
    if (dim < -tensor.dim() || dim >= tensor.dim())
      fail(ErrorKind::Usage, "in_dims asks for dimension {} of {} in the argument '{}'", dim, tensor, name);
    if (count_ && tensor.size(dim) != *count_) {
      fail(ErrorKind::Usage, "{} in the argument '{}' has {} samples, but an earlier tensor has {}", tensor, name,
           tensor.size(dim), *count_);
    }
    count_ = tensor.size(dim);
    const Tensor sample = batched(movedim(tensor, dim, 0));
    sample.set_requires_grad(tensor.requires_grad());
    return sample;
  }

  std::optional<Size> count_;
};

/// What differs among the samples in `value`, which they share.
bool has_diverged(const Vmap& vmap, const IValue& value) {
  bool has = false;
  for_each_value(
      value, [&](const IValue& part) { has = has || (part.is_tensor() && is_batched(vmap.newest(part.to_tensor()))); });
  return has;
}

Tensor join_tensor(const Tensor& tensor, Size count, int64_t dim) {
  if (dim < -tensor.dim() - 1 || dim > tensor.dim())
    fail(ErrorKind::Usage, "out_dims is {}, but one sample's result is {}", dim, tensor);
  const LocalKeys unbatched({});
  const Tensor samples = all_samples(tensor, count);
  return movedim(is_batched(tensor) ? samples : clone(samples), 0, dim);
}

}  // namespace

IValue run_on_batch(const FunctionSchema& schema, Args arguments, size_t positional, const BatchDims& dims,
                    const std::function<IValue(Args)>& run) {
  if (is_sequence(dims.in) ? dims.in.items().size() != positional : !dims.in.is(Kind::Int)) {
    fail(ErrorKind::Usage,
         "in_dims must be a dimension, or have an entry for each of {} positional arguments, but is {}", positional,
         dims.in);
  }
  Batcher batcher;
  std::vector<IValue> samples(arguments.begin(), arguments.end());
  for (size_t i = 1; i <= positional; ++i)
    samples[i] =
        batcher.split(samples[i], is_sequence(dims.in) ? dims.in.items()[i - 1] : dims.in, schema.arguments[i].name);

  const Vmap vmap(batcher.count());
  const IValue result = run(samples);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!has_diverged(vmap, arguments[i])) continue;
    fail(ErrorKind::Usage, "the model writes what differs among the samples to {}, which they share; {}",
         i == 0 ? "its state" : fmt::format("the argument '{}'", schema.arguments[i].name),
         i == 0 ? "call a clone of it on each sample" : "give each sample its own");
  }
  refuse_other_layouts(result, "the result");
  return deep_copy(result,
                   [&](const Tensor& tensor) { return join_tensor(vmap.newest(tensor), batcher.count(), dims.out); });
}

}  // namespace relight
