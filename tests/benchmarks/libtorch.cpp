// What <torch/script.h> adds to a call: both benchmarks have examples/digits/model.pt read one picture.

#include <benchmark/benchmark.h>
#include <torch/script.h>

#include "api/session.h"
#include "runtime/dispatch/boxing.h"

namespace {

void session(benchmark::State& state) {
  using relight::Tensor;
  relight::Session model(relight::Model::load(DIGITS_MODEL));
  const Tensor picture = relight::call<"aten::zero_">(Tensor::empty(relight::DType::Float, {1, 1, 12, 12}));
  while (state.KeepRunning()) benchmark::DoNotOptimize(model.forward({{picture}}));
}

void libtorch(benchmark::State& state) {
  torch::jit::Module model = torch::jit::load(DIGITS_MODEL);
  const torch::Tensor picture = torch::zeros({1, 1, 12, 12});
  while (state.KeepRunning()) benchmark::DoNotOptimize(model.forward({picture}));
}

BENCHMARK(session);
BENCHMARK(libtorch);

}  // namespace

BENCHMARK_MAIN();
