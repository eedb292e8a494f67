#include "passes/libraries/fold_scales.h"

#include <algorithm>
#include <cmath>

#include "passes/calls.h"
#include "passes/libraries/evaluate_vectors.h"
#include "passes/lowering/captured_nodes.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

bool is_finite(const Tensor& tensor) {
  return std::isfinite(item(sum(widen(tensor), identity_order(tensor.dim()))).to_double());
}

/// Follows the only readers of a convolution for as long as they give `convolution * scale + shift`.
class AffineChain {
 public:
  explicit AffineChain(JitNode& convolution)
      : convolution_(convolution),
        dtype_(convolution.output()->type()->dtype()),
        channels_(geometry_of(convolution.output()).sizes[1]),
        scale_(full(Dims{channels_}, 1, DType::Double)),
        shift_(full(Dims{channels_}, 0, DType::Double)) {
    Value* value = convolution.output();
    while (value->uses().size() == 1 && follow(*value->uses()[0].user, *value)) {
      value = value->uses()[0].user->output();
      if (value->type()->dtype() == dtype_) rounded_steps_ = steps_.size();
    }
  }

  bool fold(const WeightCache& cache) const {
    // A result that stays wider than the convolution's might not fit in that.
    if ((!is_scaled_ && steps_.size() < 2) || rounded_steps_ < steps_.size()) return false;
    const Tensor weight = is_scaled_ ? scaled_weight(cache) : Tensor();
    const Tensor bias = along_channels(cast(shift_, dtype_), geometry_of(convolution_.output()).rank());
    if (!is_finite(bias) || (is_scaled_ && !is_finite(weight))) return false;

    for (const auto& [node, side] : steps_)
      replace_node(*node, {emit_copy(GraphBuilder(node), node->input(side), node->output()->type())});
    if (is_scaled_) convolution_.replace_input(1, GraphBuilder(&convolution_).constant(weight));
    add_bias(bias);
    return true;
  }

 private:
  /// A call that scales or shifts its operand number `side`.
  struct Step {
    JitNode* node;
    size_t side;
  };

  bool follow(JitNode& reader, const Value& value) {
    if (reader.is_a(prim::view)) return follow_view(reader);
    const Operator* op = operator_of(reader);
    if (!op || op->kind != OperatorKind::Pointwise) return false;
    const Type& result = *reader.output()->type();
    const bool keeps_type = result.dtype() == dtype_ || result.dtype() == compute_type(dtype_);
    return keeps_type && is_same(result.geometry().sizes, geometry_of(&value).sizes) &&
           (op->is(Primitive::Copy) || follow_arithmetic(reader, reader.input() == &value ? 0 : 1));
  }

  bool follow_view(const JitNode& view) {
    const Geometry& base = geometry_of(view.input());
    Geometry channel_numbers{base.sizes, Dims(base.rank(), 0)};
    channel_numbers.strides[channel_dim_] = 1;
    const std::optional<Geometry> numbers = try_remap(view_geometry(view), base, channel_numbers);
    if (!numbers || !is_same(numbers->offset, 0)) return false;
    Dims varying;
    for (int64_t dim = 0; dim < numbers->rank(); ++dim) {
      if (!is_same(numbers->sizes[dim], 1) && !is_same(numbers->strides[dim], 0)) varying.push_back(dim);
    }
    if (varying.size() != 1 || !is_same(numbers->sizes[varying[0]], channels_)) return false;
    channel_dim_ = varying[0];
    return true;
  }

  bool follow_arithmetic(JitNode& node, size_t side) {
    const bool subtracts = calls(node, "aten::sub") && side == 0;
    const bool adds = (calls(node, "aten::add") || subtracts) && node.inputs().size() == 3 &&
                      constant_of(node.input(2)) && identical(*constant_of(node.input(2)), 1);
    if (!adds && !calls(node, "aten::mul")) return false;
    const Tensor vector = per_channel(node.input(1 - side), geometry_of(node.output()).rank());
    if (!vector.defined()) return false;
    if (adds) {
      shift_ = subtracts ? shift_ - vector : shift_ + vector;
    } else {
      scale_ = scale_ * vector;
      shift_ = shift_ * vector;
      is_scaled_ = true;
    }
    steps_.push_back({&node, side});
    return true;
  }

  /// `operand` as a vector of doubles, or undefined unless it is a constant that varies at most along the channels.
  Tensor per_channel(Value* operand, int64_t rank) const {
    const Tensor elements = operand->type()->is_shaped() ? known_elements(operand) : Tensor();
    if (!elements.defined()) return {};
    const int64_t own_dim = channel_dim_ - (rank - elements.dim());
    const bool fits = elements.numel() == 1 || (own_dim >= 0 && elements.size(own_dim) == elements.numel());
    return fits ? cast(reshape(elements, {-1}), DType::Double) : Tensor();
  }

  Tensor scaled_weight(const WeightCache& cache) const {
    const Tensor factors = packed(cast(scale_, compute_type(dtype_)));
    const std::string bytes(reinterpret_cast<const char*>(factors.address()), channels_ * size_of(factors.dtype()));
    return cache(known_elements(convolution_.input(1)), "scaled by " + bytes, [&](const Tensor& weight) {
      return cast(widen(weight) * along_channels(factors, weight.dim() + 1), dtype_);
    });
  }

  void add_bias(const Tensor& bias) const {
    Value* const sums = convolution_.output();
    const Use reader = sums->uses()[0];
    const GraphBuilder builder(convolution_.next());
    Value* const biased = emit_operator(builder, "aten::add", {{sums, builder.constant(bias)}});
    biased->set_type(sums->type());
    reader.user->replace_input(reader.index, biased);
  }

  JitNode& convolution_;
  DType dtype_;
  int64_t channels_;
  int64_t channel_dim_ = 1;  ///< It counts in the last value that was followed.
  Tensor scale_, shift_;
  bool is_scaled_ = false;
  std::vector<Step> steps_;
  size_t rounded_steps_ = 0;  ///< The number of steps before the last value that has the convolution's type.
};

}  // namespace

bool fold_scales(Graph& graph, const WeightCache& cache) {
  const LocalKeys at_once({});
  std::vector<JitNode*> convolutions;
  std::ranges::copy_if(graph.block().nodes(), std::back_inserter(convolutions), [](const JitNode* node) {
    return primitive_of(*node) == Primitive::Convolution && known_elements(node->input(1)).defined();
  });
  bool has_changed = false;
  for (JitNode* convolution : convolutions) has_changed |= AffineChain(*convolution).fold(cache);
  return has_changed;
}

}  // namespace relight
