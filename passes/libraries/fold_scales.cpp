#include "passes/libraries/fold_scales.h"

#include <algorithm>
#include <cmath>
#include <map>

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

/// Whether `node` calls the addition or subtraction `name` with an `alpha` of 1.
bool is_plain(const JitNode& node, std::string_view name) {
  const IValue* alpha = calls(node, name) ? constant_argument(node, "alpha") : nullptr;
  return alpha && identical(*alpha, 1);
}

/// Follows the only readers of a convolution for as long as they give `convolution * scale + shift`.
class AffineChain {
 public:
  explicit AffineChain(JitNode& convolution)
      : convolution_(convolution),
        end_(convolution.output()),
        dtype_(convolution.output()->type()->dtype()),
        channels_(geometry_of(convolution.output()).sizes[1]),
        scale_(full(Dims{channels_}, 1, DType::Double)),
        shift_(full(Dims{channels_}, 0, DType::Double)) {
    while (end_->uses().size() == 1 && follow(*end_->uses()[0].user)) {
      end_ = end_->uses()[0].user->output();
      if (end_->type()->dtype() == dtype_) rounded_steps_ = steps_.size();
    }
  }

  /// Leaves one addition. Returns whether the graph changed.
  bool fold(const WeightCache& cache) const {
    if ((!is_scaled_ && steps_.size() < 2) || !ends_rounded()) return false;
    const Tensor weight = is_scaled_ ? scaled_weight(cache) : Tensor();
    const Tensor bias = cast(shift_, dtype_);
    if (!is_finite(bias) || (is_scaled_ && !is_finite(weight))) return false;
    if (is_scaled_) convolution_.replace_input(1, GraphBuilder(&convolution_).constant(weight));
    remove_steps();
    add_bias(bias);
    return true;
  }

  /// The addition that is the only reader of the chain, if that only shifts; else null.
  const JitNode* junction() const {
    if (is_scaled_ || steps_.empty() || !ends_rounded() || end_->uses().size() != 1) return nullptr;
    const JitNode* reader = end_->uses()[0].user;
    const bool keeps_form = is_plain(*reader, "aten::add") && reader->output()->type()->dtype() == dtype_ &&
                            is_same(geometry_of(reader->output()).sizes, geometry_of(end_).sizes);
    return keeps_form ? reader : nullptr;
  }

  /// Takes over the shift of another chain with the same `junction`. Returns whether the graph changed.
  bool take_shift(const AffineChain& other) const {
    if (other.channel_dim_ != channel_dim_ || other.channels_ != channels_) return false;
    const Tensor bias = cast(shift_ + other.shift_, dtype_);
    if (!is_finite(bias)) return false;
    other.remove_steps();
    remove_steps();
    add_bias(bias);
    return true;
  }

 private:
  /// A call that scales or shifts its operand number `side`.
  struct Step {
    JitNode* node;
    size_t side;
  };

  /// A result that stays wider than the convolution's might not fit in that.
  bool ends_rounded() const { return rounded_steps_ == steps_.size(); }

  bool follow(JitNode& reader) {
    if (reader.is_a(prim::view)) return follow_view(reader);
    const Operator* op = operator_of(reader);
    if (!op || op->kind != OperatorKind::Pointwise) return false;
    const Type& result = *reader.output()->type();
    const bool keeps_type = result.dtype() == dtype_ || result.dtype() == compute_type(dtype_);
    return keeps_type && is_same(result.geometry().sizes, geometry_of(end_).sizes) &&
           (op->is(Primitive::Copy) || follow_arithmetic(reader, reader.input() == end_ ? 0 : 1));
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
    const bool subtracts = is_plain(node, "aten::sub") && side == 0;
    const bool adds = is_plain(node, "aten::add") || subtracts;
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

  void remove_steps() const {
    for (const auto& [node, side] : steps_)
      replace_node(*node, {emit_copy(GraphBuilder(node), node->input(side), node->output()->type())});
  }

  void add_bias(const Tensor& bias) const {
    Value* const sums = convolution_.output();
    const Use reader = sums->uses()[0];
    const GraphBuilder builder(convolution_.next());
    Value* const term = builder.constant(along_channels(bias, geometry_of(sums).rank()));
    Value* const biased = emit_operator(builder, "aten::add", {{sums, term}});
    biased->set_type(sums->type());
    reader.user->replace_input(reader.index, biased);
  }

  JitNode& convolution_;
  Value* end_;  ///< The last value that was followed.
  DType dtype_;
  int64_t channels_;
  int64_t channel_dim_ = 1;  ///< It counts in `end_`.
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

  std::map<const JitNode*, JitNode*> first_at_junction;
  for (JitNode* convolution : convolutions) {
    const AffineChain chain(*convolution);
    if (!chain.junction()) continue;
    const auto [first, is_new] = first_at_junction.try_emplace(chain.junction(), convolution);
    if (!is_new) has_changed |= AffineChain(*first->second).take_shift(chain);
  }
  return has_changed;
}

}  // namespace relight
