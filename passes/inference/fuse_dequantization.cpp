#include "passes/inference/fuse_dequantization.h"

#include <algorithm>
#include <array>

#include "passes/analysis/alias_analysis.h"
#include "passes/calls.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

constexpr std::string_view per_tensor = "quantized_decomposed::dequantize_per_tensor";
constexpr std::string_view per_channel = "quantized_decomposed::dequantize_per_channel";
constexpr std::string_view per_token = "quantized_decomposed::dequantize_per_token";

/// Up to this many products of bytes have a sum that fits an Int.
constexpr int64_t greatest_depth = INT32_MAX / (UINT8_MAX * -INT8_MIN);

/// The argument `name` of a resolved call, or null.
Value* argument(const JitNode& call, std::string_view name) {
  const std::optional<size_t> index = call.schema()->find_argument(name);
  return index ? call.input(*index) : nullptr;
}

/// Whether the call has no such argument, or it is the constant `wanted`.
bool may_be_taken_for(const JitNode& call, std::string_view name, const IValue& wanted) {
  const IValue* value = constant_argument(call, name);
  return !argument(call, name) || (value && equal(*value, wanted));
}

bool has_dtype(const JitNode& call, DType dtype) { return may_be_taken_for(call, "dtype", dtype); }

bool gives_floats(const JitNode& call) {
  return (may_be_taken_for(call, "out_dtype", {}) || may_be_taken_for(call, "out_dtype", DType::Float)) &&
         may_be_taken_for(call, "output_dtype", DType::Float);
}

bool is_zero(const IValue& value) {
  if (!value.is_tensor()) return value.is_none() || equal(value, 0);
  return !item(call<"aten::any">(value.to_tensor())).to_bool();
}

bool is_transposition(const JitNode& node) {
  if (!calls(node, "aten::permute")) return calls(node, "aten::t");
  if (const IValue* order = constant_of(node.input(1))) return order->to_dims() == Dims{1, 0};
  const JitNode& list = *node.input(1)->node();  // It has not been folded yet.
  const auto is = [](const Value* item, int dim) { return constant_of(item) && identical(*constant_of(item), dim); };
  return list.is_a(prim::list_construct) && std::ranges::equal(list.inputs(), std::array{1, 0}, is);
}

bool is_reshaping(const JitNode& node) {
  return calls(node, "aten::reshape") || (calls(node, "aten::view") && node.schema()->overload.empty());
}

/// The operands of a layer. For `mm` and `addmm`, the weight is what their second matrix is the transpose of.
struct Layer {
  static std::optional<Layer> of(const JitNode& node) {
    if (!node.schema() || node.schema()->is_mutable() || !node.schema()->overload.empty()) return std::nullopt;
    if (calls(node, "aten::linear")) return Layer{node.input(0), node.input(1), node.input(2)};
    if (calls(node, "aten::conv1d") || calls(node, "aten::conv2d") || calls(node, "aten::conv3d") ||
        (calls(node, "aten::convolution") && may_be_taken_for(node, "transposed", false))) {
      return Layer{node.input(0), node.input(1), node.input(2), true};
    }
    const bool adds =
        calls(node, "aten::addmm") && may_be_taken_for(node, "alpha", 1) && may_be_taken_for(node, "beta", 1);
    if (!adds && !calls(node, "aten::mm")) return std::nullopt;
    const JitNode& second = *argument(node, "mat2")->node();
    if (!is_transposition(second)) return std::nullopt;
    return Layer{node.input(adds ? 1 : 0), second.input(), adds ? node.input(0) : nullptr};
  }

  Value* input;
  Value* weight;
  Value* bias;  ///< It may be null.
  bool is_convolution = false;
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : aliases_(graph) {}

  bool fuse(JitNode& node) const {
    const std::optional<Layer> layer = Layer::of(node);
    if (!layer) return false;
    // Decomposing a linear layer reshapes its input into a matrix, which can be done to the integers as well.
    const JitNode* reshaping = is_reshaping(*layer->input->node()) ? layer->input->node() : nullptr;
    const JitNode& input = *(reshaping ? reshaping->input() : layer->input)->node();
    const bool is_per_token = calls(input, per_token) && !reshaping && !layer->is_convolution;
    if (!is_per_token && !calls(input, per_tensor)) return false;
    if (!is_settled(input) || !(has_dtype(input, DType::Byte) || has_dtype(input, DType::Char))) return false;
    if (layer->is_convolution ? !has_static_quantizer(input) : !has_whole_zero_points(input)) return false;
    if (!is_integer_weight(*layer->weight->node(), layer->is_convolution)) return false;

    const GraphBuilder builder(&node);
    Values arguments{input.input(0), input.input(1), input.input(2)};
    if (reshaping) arguments[0] = emit_operator(builder, "aten::reshape", {{arguments[0], reshaping->input(1)}});
    if (!layer->is_convolution && !is_per_token) {
      for (const size_t index : {1, 2}) arguments[index] = as_tensor(builder, arguments[index]);
    }
    add_weight(builder, *layer->weight->node(), arguments);
    arguments.push_back(layer->bias ? layer->bias : builder.constant({}));
    if (layer->is_convolution) {
      for (const char* name : {"stride", "padding", "dilation", "groups"}) arguments.push_back(argument(node, name));
    }
    const char* name = layer->is_convolution ? "relight::integer_convolution" : "relight::integer_linear";
    const Values operands = node.inputs();
    replace_node(node, {emit_operator(builder, name, {arguments})});
    std::ranges::for_each(operands, drop_if_unused);
    return true;
  }

 private:
  /// Whether a dequantization gives Floats, and neither they nor its operands can change before the layer reads them.
  bool is_settled(const JitNode& dequantization) const {
    const auto is_written = [&](const Value* value) { return aliases_.may_be_written(value); };
    return gives_floats(dequantization) && !is_written(dequantization.output()) &&
           std::ranges::none_of(dequantization.inputs(), is_written);
  }

  /// The zero point pads the image, so the integers must be able to hold it.
  static bool has_static_quantizer(const JitNode& dequantization) {
    const IValue* zero_point = constant_of(dequantization.input(2));
    if (!dequantization.schema()->overload.empty() || !zero_point) return false;
    const int64_t least = has_dtype(dequantization, DType::Char) ? INT8_MIN : 0;
    return zero_point->to_int() >= least && zero_point->to_int() <= least + UINT8_MAX;
  }

  /// Zero points in a tensor may be any numbers, unless one of PyTorch's operators has chosen them.
  static bool has_whole_zero_points(const JitNode& dequantization) {
    const Value& zero_points = *dequantization.input(2);
    const bool are_chosen = zero_points.index() == 1 && zero_points.node()->kind().space() == "quantized_decomposed";
    return are_chosen || has_static_quantizer(dequantization);
  }

  bool is_integer_weight(const JitNode& dequantization, bool is_convolution) const {
    if (!calls(dequantization, per_channel) && !calls(dequantization, per_tensor)) return false;
    if (!is_settled(dequantization) || !std::ranges::all_of(dequantization.inputs(), constant_of)) return false;
    const Tensor& integers = constant_of(dequantization.input(0))->to_tensor();
    const IValue& scales = *constant_of(dequantization.input(1));
    if (integers.dtype() != DType::Char || (is_convolution ? integers.dim() < 3 : integers.dim() != 2)) return false;
    const Size count = scales.is_tensor() ? scales.to_tensor().numel() : Size(1);
    return integers.numel() > 0 && integers.numel() / integers.size(0) <= greatest_depth &&
           (count == 1 || count == integers.size(0)) && may_be_taken_for(dequantization, "axis", 0) &&
           is_zero(*constant_of(dequantization.input(2)));
  }

  /// A number, or a tensor of one element, as a tensor without dimensions.
  static Value* as_tensor(const GraphBuilder& builder, Value* single) {
    if (!single->type()->is(TypeKind::Tensor)) return emit_operator(builder, "prim::NumToTensor", {{single}});
    return emit_operator(builder, "aten::reshape", {{single, builder.constant(Dims())}});
  }

  /// Appends the integers, their scales and their sums.
  static void add_weight(const GraphBuilder& builder, const JitNode& dequantization, Values& arguments) {
    const Tensor integers = constant_of(dequantization.input(0))->to_tensor().peeked();
    const IValue& given = *constant_of(dequantization.input(1));
    const Tensor scales = given.is_tensor() ? given.to_tensor() : Tensor::scalar(given.to_scalar(), DType::Float);
    const Dims channels{integers.size(0)};
    const Tensor rows = cast(reshape(integers, {channels[0], -1}), DType::Int);
    arguments.insert(
        arguments.end(),
        {dequantization.input(0), builder.constant(clone(expand(cast(reshape(scales, {-1}), DType::Float), channels))),
         builder.constant(reshape(sum(rows, {1}), channels))});
  }

  /// Other passes keep unused calls, in case they raise, and would fold this one into a weight of Floats.
  static void drop_if_unused(Value* value) {
    JitNode& node = *value->node();
    const bool is_view = node.owner() && (is_transposition(node) || is_reshaping(node));
    const bool is_dequantization =
        node.owner() && (calls(node, per_tensor) || calls(node, per_channel) || calls(node, per_token));
    if (value->has_uses() || (!is_view && !is_dequantization)) return;
    Value* source = node.input();
    node.destroy();
    if (is_view) drop_if_unused(source);
  }

  AliasAnalysis aliases_;
};

}  // namespace

bool fuse_dequantization(Graph& graph) {
  bool has_dequantization = false;
  for_each_node(graph.block(), [&](const JitNode* node) {
    has_dequantization = has_dequantization || calls(*node, per_tensor) || calls(*node, per_token);
  });
  if (!has_dequantization) return false;
  const Fuser fuser(graph);
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) { has_changed |= fuser.fuse(*node); });
  return has_changed;
}

}  // namespace relight
