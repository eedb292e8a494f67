#include <algorithm>

#include "runtime/autograd/backward.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/nn/packed_sequences.h"
#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/recurrence.h"

namespace relight {
namespace {

using Layer = std::function<Tensor(const Tensor&)>;

Layer plain_layer(const Tensor& weight, const Tensor& bias) {
  return [=](const Tensor& input) { return linear(input, weight, bias); };
}

Layer packed_layer(const IValue& packed, bool reduces_range) {
  return
      [=, layer = PackedLayer::of(packed)](const Tensor& input) { return dynamic_linear(input, layer, reduces_range); };
}

/// The weights of one layer in one direction. The projection may be undefined.
struct Weights {
  Layer from_input;
  Layer from_hidden;
  Tensor projection;
  /// The matrix of `from_hidden`, its bias and the projection, without those that are absent. It is empty for packed
  /// layers.
  Tensors step_parameters;
};

/// The weights of a step, from its `step_parameters`. Only the bias is a vector.
Weights step_weights(const Tensors& parameters) {
  check(!parameters.empty(), "a step needs a weight");
  const bool has_bias = parameters.size() > 1 && parameters[1].dim() == 1;
  return {.from_hidden = plain_layer(parameters[0], has_bias ? parameters[1] : Tensor()),
          .projection = parameters.size() > (has_bias ? 2 : 1) ? parameters.back() : Tensor()};
}

/// What a cell carries from one step to the next: its output, and for an LSTM also its memory.
using State = Tensors;

/// A kind of recurrent unit.
struct Cell {
  std::string_view name;
  int64_t gates;
  int64_t state_size;
  /// Takes what the input and what the last output contribute to the gates.
  State (*update)(const Tensor& from_input, const Tensor& from_hidden, const State& state);

  /// The overloads of an LSTM take a list for the state, and the others one tensor.
  State state_from(const IValue& argument) const {
    State state = argument.is_tensor() ? State{argument.to_tensor()} : unbox<Tensors>(argument);
    check(std::ssize(state) == state_size, "it expects {} hidden states, but got {}", state_size, state.size());
    return state;
  }

  State step(const Tensor& from_input, const State& state, const Weights& weights) const {
    const Tensor from_hidden = weights.from_hidden(state[0]);
    const Tensor& units = state.back();
    check(units.dim() == 2 && from_hidden.sizes() == Dims{units.size(0), gates * units.size(1)} &&
              from_input.sizes() == from_hidden.sizes(),
          "the hidden state {} does not fit the weights and the input, whose gates are {}", units, from_input);
    State next = update(from_input, from_hidden, state);
    if (weights.projection.defined()) next[0] = linear(next[0], weights.projection, {});
    return next;
  }
};

State update_lstm(const Tensor& from_input, const Tensor& from_hidden, const State& state) {
  const Tensors gates = chunk(from_hidden + from_input, 4, -1);
  const Tensor memory = (sigmoid(gates[1]) * state[1]) + (sigmoid(gates[0]) * tanh(gates[2]));
  return {sigmoid(gates[3]) * tanh(memory), memory};
}

State update_gru(const Tensor& from_input, const Tensor& from_hidden, const State& state) {
  const Tensors input = chunk(from_input, 3, -1);
  const Tensors hidden = chunk(from_hidden, 3, -1);
  const Tensor candidate = tanh(input[2] + (sigmoid(input[0] + hidden[0]) * hidden[2]));
  return {((state[0] - candidate) * sigmoid(input[1] + hidden[1])) + candidate};
}

template <OperatorName Activation>
State update_simple(const Tensor& from_input, const Tensor& from_hidden, const State& /*state*/) {
  return {call<Activation>(from_hidden + from_input)};
}

constexpr std::array cells{Cell{"lstm", 4, 2, update_lstm}, Cell{"gru", 3, 1, update_gru},
                           Cell{"rnn_tanh", 1, 1, update_simple<"aten::tanh">},
                           Cell{"rnn_relu", 1, 1, update_simple<"aten::relu">}};

/// A step for the first sequences of the batch. The others have ended, or going backward not begun, and keep their
/// state.
State step_some(const Cell& cell, const Tensor& from_input, const State& state, const Weights& weights) {
  const int64_t count = from_input.size(0);
  State active;
  for (const Tensor& part : state) active.push_back(narrow(part, 0, 0, count));
  State next = cell.step(from_input, active, weights);
  for (size_t i = 0; i < next.size(); ++i) next[i] = cat({next[i], slice(state[i], 0, count, std::nullopt)}, 0);
  return next;
}

std::string step_name(const Cell& cell) { return fmt::format("relight::{}_step", cell.name); }

/// The step of a recurrence. If a second item follows the input's part of the gates, it says which rows take part.
State planned_step(const Cell& cell, const Tensors& items, const State& state, const Tensors& parameters) {
  check(!items.empty(), "a step needs an input");
  State next = cell.step(items[0], state, step_weights(parameters));
  for (size_t i = 0; items.size() > 1 && i < next.size(); ++i) next[i] = where(items[1], next[i], state[i]);
  return next;
}

/// Whether the steps had better be one planned body, where `steps` has their count as its first size. A plain count is
/// unrolled, and so is any on a GPU, where the launches of all steps become one CUDA graph.
bool suits_recurrence(const Tensor& steps, const Tensor& from_input, const State& state, const Weights& weights) {
  return Modes::current().device.type != DeviceType::CUDA && steps.size(0).is_variable() &&
         !weights.step_parameters.empty() && !needs_gradient(from_input) &&
         std::ranges::none_of(state, needs_gradient) && std::ranges::none_of(weights.step_parameters, needs_gradient);
}

/// `run_direction` as a recurrence, which runs packed sequences as padded ones whose ended rows keep their state.
Tensor run_planned(const Cell& cell, const Tensor& from_input, const Tensor& batch_sizes, State& state,
                   const Weights& weights, bool is_reversed) {
  Tensors sequences{from_input};
  std::optional<PackedPlaces> packing;
  if (batch_sizes.defined()) {
    const auto& [is_used, rows, places] = packing.emplace(batch_sizes, state[0].size(0), from_input.size(0));
    sequences = {unflatten(index_select(from_input, 0, reshape(rows, {-1})), 0, rows.sizes()), unsqueeze(is_used, -1)};
  }
  const Tensors stacks = recur({step_name(cell), sequences, state, weights.step_parameters, is_reversed});
  for (size_t i = 0; i < state.size(); ++i) state[i] = select(stacks[i], 0, is_reversed ? 0 : -1);
  return packing ? index_select(reshape(stacks[0], {-1, stacks[0].size(-1)}), 0, packing->places) : stacks[0];
}

/// Runs one direction of one layer, leaving the last state in `state`. The input is `[steps, batch, features]`, or
/// packed if `packed_sizes` is defined.
Tensor run_direction(const Cell& cell, const Tensor& input, const Tensor& packed_sizes, State& state,
                     const Weights& weights, bool is_reversed) {
  const bool is_packed = packed_sizes.defined();
  const Tensor from_input = weights.from_input(input);  // One product for all steps.
  if (suits_recurrence(is_packed ? packed_sizes : input, from_input, state, weights))
    return run_planned(cell, from_input, packed_sizes, state, weights, is_reversed);
  const Dims batch_sizes = is_packed ? descending_counts(packed_sizes, "batch_sizes") : Dims();
  const Tensors steps = is_packed ? split(from_input, batch_sizes, 0) : unbind(from_input, 0);
  Tensors outputs(steps.size());
  for (size_t done = 0; done < steps.size(); ++done) {
    const size_t step = is_reversed ? steps.size() - 1 - done : done;
    const bool is_partial = is_packed && batch_sizes[step] < batch_sizes[0];
    state = is_partial ? step_some(cell, steps[step], state, weights) : cell.step(steps[step], state, weights);
    outputs[step] = narrow(state[0], 0, 0, steps[step].size(0));
  }
  return is_packed ? cat(outputs, 0) : stack(outputs, 0);
}

/// Layers of one kind of cell, each in one direction or both.
class Network {
 public:
  /// The positions of the schema's arguments, counted from `hx`.
  enum Position : uint8_t { Hidden, Parameters, HasBiases, Layers, Dropout, IsTraining, IsBidirectional };

  /// `args` are those of the schema from `hx` on.
  Network(const Cell& cell, Args args)
      : cell_(&cell),
        initial_(cell.state_from(args[Hidden])),
        layers_(args[Layers].to_int()),
        dropout_(args[IsTraining].to_bool() ? unbox<double>(args[Dropout]) : 0),
        directions_(args[IsBidirectional].to_bool() ? 2 : 1) {
    for (const Tensor& part : initial_) {
      check(layers_ > 0 && part.dim() == 3 && part.size(0) / directions_ == layers_,
            "the hidden state {} does not fit {} layers in {} directions", part, layers_, directions_);
    }
    const bool are_packed = is_packed(*args[Parameters].to_list().element_type);
    are_packed ? read_packed(args[Parameters].items())
               : read_plain(unbox<Tensors>(args[Parameters]), args[HasBiases].to_bool());
  }

  /// The output at each step, followed by the parts of the last state.
  Tensors run(Tensor sequence, const Tensor& batch_sizes) const {
    std::vector<Tensors> last(initial_.size());
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (layer > 0 && dropout_ != 0) sequence = call<"aten::dropout">(sequence, dropout_, true);
      Tensors outputs;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const int64_t index = (layer * directions_) + direction;
        State state;
        for (const Tensor& part : initial_) state.push_back(select(part, 0, index));
        outputs.push_back(run_direction(*cell_, sequence, batch_sizes, state, weights_[index], direction == 1));
        for (size_t i = 0; i < state.size(); ++i) last[i].push_back(state[i]);
      }
      sequence = directions_ == 1 ? outputs[0] : cat(outputs, -1);
    }
    Tensors results{sequence};
    for (const Tensors& parts : last) results.push_back(stack(parts, 0));
    return results;
  }

 private:
  void read_plain(const Tensors& parameters, bool has_biases) {
    const bool has_projection = initial_.front().size(-1) != initial_.back().size(-1);
    check(std::ssize(parameters) == layers_ * directions_ * ((has_biases ? 4 : 2) + (has_projection ? 1 : 0)),
          "{} weights do not fit {} layers", parameters.size(), layers_);
    for (auto parameter = parameters.begin(); parameter != parameters.end();) {
      const auto next_if = [&](bool is_present) { return is_present ? *parameter++ : Tensor(); };
      const std::array own{next_if(true), next_if(true), next_if(has_biases), next_if(has_biases)};
      const Tensor projection = next_if(has_projection);
      Tensors of_step{own[1], own[3], projection};
      std::erase_if(of_step, std::not_fn(&Tensor::defined));
      if ((has_biases && own[3].dim() != 1) || (has_projection && projection.dim() != 2)) of_step.clear();
      weights_.push_back({plain_layer(own[0], own[2]), plain_layer(own[1], own[3]), projection, of_step});
    }
  }

  void read_packed(Args parameters) {
    check(std::ssize(parameters) == layers_ * directions_, "{} cells do not fit {} layers", parameters.size(), layers_);
    for (const IValue& parameter : parameters) {
      const auto [from_input, from_hidden, reduces_range] = PackedCell::of(parameter);
      weights_.push_back({packed_layer(from_input, reduces_range), packed_layer(from_hidden, reduces_range)});
    }
  }

  const Cell* cell_;
  State initial_;
  int64_t layers_;
  double dropout_;
  int64_t directions_;
  std::vector<Weights> weights_;
};

IValue run_padded(const Cell& cell, Args args) {
  const Tensor& input = args[0].to_tensor();
  constexpr size_t batch_first = 8;
  const int64_t time = args[batch_first].to_bool() ? 1 : 0;
  check(input.dim() == 3 && input.size(time) > 0, "the input must have 3 dimensions and at least one step, but is {}",
        input);
  Tensors results = Network(cell, args.subspan(1)).run(transpose(input, 0, time), {});
  results[0] = transpose(results[0], 0, time);
  return as_results(results);
}

IValue run_packed(const Cell& cell, Args args) {
  const Tensor& data = args[0].to_tensor();
  check(data.dim() == 2, "packed data must have 2 dimensions, but is {}", data);
  return as_results(Network(cell, args.subspan(2)).run(data, args[1].to_tensor()));
}

void define_cell(Library& library, const Cell& cell) {
  const std::string_view state = cell.state_size == 1 ? "Tensor" : "Tensor[]";
  const std::string_view state_results = cell.state_size == 1 ? "Tensor" : "Tensor, Tensor";
  library
      .composite(fmt::format("aten::{}_cell(Tensor input, {} hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, "
                             "Tensor? b_hh=None) -> ({})",
                             cell.name, state, state_results),
                 [&cell](const Tensor& input, const IValue& state, const Tensor& from_input, const Tensor& from_hidden,
                         const Tensor& input_bias, const Tensor& hidden_bias) {
                   return as_results(cell.step(linear(input, from_input, input_bias), cell.state_from(state),
                                               {.from_hidden = plain_layer(from_hidden, hidden_bias)}));
                 })
      .autocast(CastPolicy::Reduce);
  library
      .composite(step_name(cell) + "(Tensor[] items, Tensor[] state, Tensor[] parameters) -> Tensor[]",
                 [&cell](const Tensors& items, const IValue& state, const Tensors& parameters) {
                   return planned_step(cell, items, cell.state_from(state), parameters);
                 })
      .is(Primitive::RecurrenceStep);
  const std::string network = fmt::format(
      "{} hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional", state);
  library.composite(fmt::format("aten::{}.input(Tensor input, {}, bool batch_first) -> (Tensor, {})", cell.name,
                                network, state_results),
                    [&cell](Args args) { return run_padded(cell, args); });
  library.composite(fmt::format("aten::{}.data(Tensor data, Tensor batch_sizes, {}) -> (Tensor, {})", cell.name,
                                network, state_results),
                    [&cell](Args args) { return run_packed(cell, args); });
}

/// The step that PyTorch takes on a GPU, after the two products. The workspace that it also returns is empty here.
void define_fused_step(Library& library, const Cell& cell) {
  library.composite(fmt::format("aten::_thnn_fused_{}_cell(Tensor input_gates, Tensor hidden_gates, Tensor {}, Tensor? "
                                "input_bias=None, Tensor? hidden_bias=None) -> (Tensor, Tensor{})",
                                cell.name, cell.state_size == 1 ? "hx" : "cx", cell.state_size == 1 ? "" : ", Tensor"),
                    [&cell](const Tensor& from_input, const Tensor& from_hidden, const Tensor& units,
                            const Tensor& input_bias, const Tensor& hidden_bias) {
                      const auto biased = [](const Tensor& gates, const Tensor& bias) {
                        return bias.defined() ? gates + bias : gates;
                      };
                      State results =
                          cell.step(biased(from_input, input_bias), State(cell.state_size, units),
                                    {.from_hidden = [&](const Tensor&) { return biased(from_hidden, hidden_bias); }});
                      results.push_back(empty(Dims{0}, units.dtype()));
                      return as_results(results);
                    });
}

/// A cell of the former `torch.jit.quantized`, whose arguments come in pairs: for the input, and for the hidden state.
void define_fbgemm_cell(Library& library, const Cell& cell) {
  library.composite(
      fmt::format(
          "aten::quantized_{}_cell(Tensor input, Tensor{} hx, Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh, "
          "Tensor packed_ih, Tensor packed_hh, Tensor col_offsets_ih, Tensor col_offsets_hh, Scalar scale_ih, "
          "Scalar scale_hh, Scalar zero_point_ih, Scalar zero_point_hh) -> (Tensor{})",
          cell.name, cell.state_size == 1 ? "" : "[]", cell.state_size == 1 ? "" : ", Tensor"),
      [&cell](Args args) {
        const auto layer = [](Args own) -> Layer {
          return [own](const Tensor& input) {
            return call<"aten::fbgemm_linear_int8_weight">(input, own[0], own[4], own[6], own[8], own[10], own[2]);
          };
        };
        return as_results(cell.step(layer(args.subspan(2))(args[0].to_tensor()), cell.state_from(args[1]),
                                    {.from_hidden = layer(args.subspan(3))}));
      });
}

/// A cell and a network with packed layers, which quantize their inputs dynamically and hold the biases.
void define_quantized(Library& library, const Cell& cell) {
  const std::string_view state = cell.state_size == 1 ? "Tensor" : "Tensor[]";
  const std::string_view state_results = cell.state_size == 1 ? "Tensor" : "Tensor, Tensor";
  library.composite(
      fmt::format("quantized::quantized_{0}_cell_dynamic(Tensor input, {1} hx, {2} w_ih, {2} w_hh, Tensor b_ih, Tensor "
                  "b_hh) -> ({3})",
                  cell.name, state, name_of(PackedClass::Linear), state_results),
      [&cell](const Tensor& input, const IValue& state, const IValue& from_input, const IValue& from_hidden) {
        return as_results(cell.step(packed_layer(from_input, false)(input), cell.state_from(state),
                                    {.from_hidden = packed_layer(from_hidden, false)}));
      });
  if (cell.gates == 1) return;
  const std::string network =
      fmt::format("{} hx, {}[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional",
                  state, name_of(PackedClass::Cell));
  const std::string end =
      fmt::format("{}) -> (Tensor, {})",
                  cell.state_size == 1 ? "" : ", *, ScalarType? dtype=None, bool use_dynamic=False", state_results);
  library.composite(
      fmt::format("aten::quantized_{}.input(Tensor input, {}, bool batch_first{}", cell.name, network, end),
      [&cell](Args args) { return run_padded(cell, args); });
  library.composite(
      fmt::format("aten::quantized_{}.data(Tensor data, Tensor batch_sizes, {}{}", cell.name, network, end),
      [&cell](Args args) { return run_packed(cell, args); });
}

void define_packing(Library& library) {
  const auto schema = [](std::string_view kind, std::string_view rest) {
    return fmt::format("quantized::make_quantized_cell_params_{0}({1} w_ih, {1} w_hh{2}) -> {3}", kind,
                       name_of(PackedClass::Linear), rest, name_of(PackedClass::Cell));
  };
  library.builtin(
      {schema("dynamic", ", Tensor bias_ih, Tensor bias_hh, bool reduce_range=False"), schema("fp16", "")},
      [](Args args) { return PackedCell{args[0], args[1], args.size() > 2 && args.back().to_bool()}.pack(); });
}

const Family family("recurrent", [](Library& library) {
  for (const Cell& cell : cells) {
    define_cell(library, cell);
    if (cell.gates > 1) define_fused_step(library, cell);
    define_fbgemm_cell(library, cell);
    define_quantized(library, cell);
  }
  define_packing(library);
});

}  // namespace
}  // namespace relight
