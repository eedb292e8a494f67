// Times generated kernels on all threads, and prints each one's share of the measured peak of fused multiply-adds.
// Operations are counted as the direct algorithm does them, so Winograd can pass 100%.
#include <benchmark/benchmark.h>

#include "api/compile/plan_compiler.h"
#include "backends/codegen/jit/jit.h"
#include "ir/match_schema.h"
#include "ir/support/os.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

/// Independent chains of multiply-adds in registers. Each task is one step of all chains.
class PeakKernel final : public KernelCode {
 public:
  static constexpr int chains = 12;

  explicit PeakKernel(int lanes) : KernelCode("peak"), lanes_(structural(lanes)) {}

 private:
  void emit_tasks(emit::Val begin, emit::Val end) const override {
    const emit::Shape vector(emit::Element::F32, lanes_);
    const auto slot = [&](int chain) { return emit::offset(scratch_pointer({}), chain * lanes_, sizeof(float)); };
    std::vector<emit::Variable> sums;
    for (int chain = 0; chain < chains; ++chain) sums.emplace_back(load(vector, slot(chain)));
    const emit::Val factor = load(vector, slot(chains));
    loop(begin, end, 1, [&](emit::Val /*task*/) {
      for (const emit::Variable& sum : sums) sum.set(multiply_add(factor, factor, sum.get()));
    });
    for (int chain = 0; chain < chains; ++chain) store(sums[chain].get(), slot(chain));
  }

  int lanes_;
};

/// Floating-point operations a second: the best of several runs.
double measure_peak() {
  constexpr int64_t steps = 20'000'000;
  const Machine machine = Machine::preferred();
  const int lanes = machine.vector_bytes / static_cast<int>(sizeof(float));
  const int threads = os::available_processors();
  Jit jit(machine, CodeCache(""), 1, false);
  const PeakKernel kernel(lanes);
  const auto function = reinterpret_cast<KernelFunction>(jit.address(kernel));
  double best = 0;
  for (int run = 0; run < 10; ++run) {
    const auto start = std::chrono::steady_clock::now();
    Workers(threads).run(threads, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      std::vector<float> scratch(size_t{PeakKernel::chains + 1} * lanes, 1e-3F);
      function(nullptr, nullptr, begin * steps, end * steps, reinterpret_cast<std::byte*>(scratch.data()));
    });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * PeakKernel::chains * lanes * steps * threads / time.count());
  }
  return best;
}

Tensor varied(const Dims& sizes) { return view(call<"aten::sin">(cast(iota(numel(sizes)), DType::Float)), sizes); }

/// Times `op`, whose first `variables` arguments are inputs and the others constants.
void time_operator(benchmark::State& state, const char* op, const std::vector<IValue>& arguments, size_t variables,
                   int64_t multiplications) {
  static const double peak = measure_peak();
  Graph graph;
  const GraphBuilder builder(graph.block());
  CallArguments inputs;
  for (const IValue& argument : arguments) {
    const bool is_input = inputs.positional.size() < variables;
    inputs.positional.push_back(is_input ? graph.block().add_input(Type::of(TypeKind::Tensor))
                                         : builder.constant(argument));
  }
  graph.block().add_output(emit_call(builder, Dispatcher::instance(), Symbol(op), inputs)->output());
  PlanCompiler compiler(Options{});
  Interpreter interpreter(&compiler);
  const auto run = [&] { return interpreter.run(graph, std::span(arguments).first(variables)); };
  run();
  while (state.KeepRunning()) run();
  const double operations = 2.0 * static_cast<double>(multiplications);
  state.counters["FLOP"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["percent_of_peak"] = {100 * operations / peak, benchmark::Counter::kIsIterationInvariantRate};
}

void linear_layer(benchmark::State& state) {
  const Dims sizes{state.range(0), state.range(1), state.range(2)};
  time_operator(state, "aten::linear", {varied({sizes[0], sizes[1]}), varied({sizes[2], sizes[1]}), varied({sizes[2]})},
                1, numel(sizes));
}

void batched_product(benchmark::State& state) {
  const Dims sizes{state.range(0), state.range(1), state.range(1)};
  time_operator(state, "aten::bmm", {varied(sizes), transpose(varied(sizes), 1, 2)}, 2, numel(sizes) * sizes[1]);
}

void convolution(benchmark::State& state) {
  const int64_t side = state.range(0);
  const int64_t channels = state.range(1);
  const int64_t taps = state.range(2);
  const int64_t groups = state.range(3);
  const Tensor image = movedim(varied({1, side, side, channels}), -1, 1);
  const Tensor weight = varied({channels, channels / groups, taps, taps});
  time_operator(state, "aten::conv2d",
                {image, weight, varied({channels}), Dims{1, 1}, Dims(2, taps / 2), Dims{1, 1}, groups}, 1,
                side * side * weight.numel());
}

void attention(benchmark::State& state) {
  const Dims sizes{1, state.range(0), state.range(1), state.range(2)};
  time_operator(state, "aten::scaled_dot_product_attention", {varied(sizes), varied(sizes), varied(sizes)}, 3,
                2 * numel(sizes) * sizes[2]);
}

BENCHMARK(linear_layer)
    ->ArgNames({"rows", "in", "out"})
    ->UseRealTime()
    ->Args({1024, 1024, 1024})
    ->Args({128, 768, 3072})
    ->Args({128, 3072, 768})
    ->Args({197, 383, 1001})
    ->Args({32, 576, 1536})
    ->Args({8, 512, 512})
    ->Args({1, 512, 256})
    ->Args({4096, 16, 64});
BENCHMARK(batched_product)->ArgNames({"batch", "side"})->UseRealTime()->Args({12, 128})->Args({2, 1000});
BENCHMARK(convolution)
    ->ArgNames({"side", "channels", "taps", "groups"})
    ->UseRealTime()
    ->Args({56, 256, 1, 1})
    ->Args({256, 16, 3, 1})
    ->Args({128, 32, 3, 1})
    ->Args({56, 64, 3, 1})
    ->Args({28, 128, 3, 1})
    ->Args({14, 256, 3, 1})
    ->Args({7, 512, 3, 1})
    ->Args({56, 128, 3, 32})
    ->Args({28, 256, 3, 32})
    ->Args({14, 320, 3, 20})
    ->Args({28, 168, 3, 7})
    ->Args({28, 192, 3, 4})
    ->Args({14, 448, 3, 8})
    ->Args({56, 96, 7, 96})
    ->Args({28, 240, 3, 240});
BENCHMARK(attention)->ArgNames({"heads", "length", "depth"})->UseRealTime()->Args({12, 128, 32})->Args({6, 1500, 64});

}  // namespace
}  // namespace relight

BENCHMARK_MAIN();
