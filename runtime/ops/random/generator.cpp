#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>
#include <numeric>
#include <random>
#include <sstream>

#include "ir/graph/module.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/random/random.h"

// The kernels that draw random numbers; random.cpp builds on them. Most use up the Mersenne Twister's words in the
// order that PyTorch does on the CPU, so that one seed gives the same numbers in both.
namespace relight {

struct GeneratorState {
  explicit GeneratorState(uint64_t seed) : engine(static_cast<uint32_t>(seed)) {}

  std::mt19937 engine;
  std::optional<double> spare_normal;
};

namespace {

/// A `torch.Generator`. It is an object of plain values, so that a session can copy it like any other.
class GeneratorObject {
 public:
  explicit GeneratorObject(const IValue& value) : object_(*value.to_object()) {
    check(object_.type == type(), "{} is no generator", value);
  }

  static IValue make(int64_t seed) {
    IValue value = std::make_shared<Object>(type());
    GeneratorObject(value).restart(seed);
    return value;
  }

  int64_t seed() const { return object_.attribute("seed").to_int(); }
  void restart(int64_t seed) const {
    object_.attribute("seed") = seed;
    store(GeneratorState(seed));
  }

  /// Calls `kernel`, which draws from this generator meanwhile.
  IValue serve(const Kernel& kernel, Args args) const {
    GeneratorState state(0);
    std::istringstream(object_.attribute("engine").to_str()) >> state.engine;
    state.spare_normal = unbox<std::optional<double>>(object_.attribute("spare_normal"));
    const ScopedValue<GeneratorState*> chosen(ThreadState::current().generator, &state);
    IValue results = kernel(args);
    store(state);
    return results;
  }

 private:
  static const std::shared_ptr<const ClassType>& type() {
    static const std::shared_ptr<const ClassType> defined = [] {
      const auto type = std::make_shared<ClassType>(TypeKind::Class, QualifiedName("torch.Generator"), false);
      for (const char* name : {"seed", "engine", "spare_normal"}) type->add_attribute({name, Type::of(TypeKind::Any)});
      return type;
    }();
    return defined;
  }

  void store(const GeneratorState& state) const {
    object_.attribute("engine") = (std::ostringstream() << state.engine).str();
    object_.attribute("spare_normal") = state.spare_normal;
  }

  Object& object_;
};

/// The generator that this thread draws from, locked for as long as this lives.
class Generator {
 public:
  void seed(uint64_t seed) { state_ = GeneratorState(seed); }
  std::mt19937& engine() { return state_.engine; }

  uint64_t word() { return state_.engine(); }
  uint64_t two_words() {
    const uint64_t high = word();
    return high << 32 | word();
  }

  /// Draws a number from 0 up to 1, in steps that `Real` holds exactly.
  template <class Real>
  Real uniform() {
    constexpr uint64_t steps = uint64_t{1} << std::numeric_limits<Real>::digits;
    return static_cast<Real>((std::is_same_v<Real, float> ? word() : two_words()) % steps) / steps;
  }

  /// The Box-Muller transform makes two at a time, so every other call only takes the spare one.
  double normal() {
    if (const std::optional<double> spare = std::exchange(state_.spare_normal, std::nullopt)) return *spare;
    const double angle = 2 * std::numbers::pi * uniform<double>();
    const double radius = std::sqrt(-2 * std::log1p(-uniform<double>()));
    state_.spare_normal = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  /// The state of the `torch.Generator` that this thread draws from, or else the process's.
  static GeneratorState& chosen_state() {
    static GeneratorState shared(std::random_device{}());
    GeneratorState* const own = ThreadState::current().generator;
    return own ? *own : shared;
  }

  static inline std::mutex mutex;
  std::scoped_lock<std::mutex> lock_{mutex};
  GeneratorState& state_ = chosen_state();
};

template <class T>
std::span<T> elements(const Tensor& dense) {
  return {dense.data<T>(), static_cast<size_t>(dense.numel())};
}

template <class Real>
void fill_uniform(Generator& generator, std::span<Real> values) {
  for (Real& value : values) value = generator.uniform<Real>();
}

constexpr size_t block_size = 16;

/// Turns a block of uniform numbers into normal ones.
template <class Real>
void box_muller(std::span<Real> block) {
  for (size_t i = 0, j = block_size / 2; j < block_size; ++i, ++j) {
    const Real radius = std::sqrt(-2 * std::log(1 - block[i]));
    const Real angle = 2 * std::numbers::pi_v<Real> * block[j];
    block[i] = radius * std::cos(angle);
    block[j] = radius * std::sin(angle);
  }
}

template <class Real>
void fill_normal(Generator& generator, std::span<Real> values, bool in_blocks) {
  if (!in_blocks || values.size() < block_size) {
    for (Real& value : values) value = static_cast<Real>(generator.normal());
    return;
  }
  fill_uniform(generator, values);
  for (size_t at = 0; at + block_size <= values.size(); at += block_size) box_muller(values.subspan(at));
  if (values.size() % block_size != 0) {
    fill_uniform(generator, values.last(block_size));
    box_muller(values.last(block_size));
  }
}

Tensor real_vector(Size count, DType dtype) {
  check(dtype == DType::Float || dtype == DType::Double, "cannot draw numbers of type {}", dtype);
  return Tensor::meta(dtype, Dims{count});
}

template <class Fill>
Tensor draw_reals(int64_t count, DType dtype, Fill fill) {
  const Tensor result = Tensor::empty(dtype, real_vector(count, dtype).sizes());
  Generator generator;
  dtype == DType::Float ? fill(generator, elements<float>(result)) : fill(generator, elements<double>(result));
  return result;
}

Tensor long_vector(Size count) { return Tensor::meta(DType::Long, Dims{count}); }

Tensor draw_integers(int64_t count, int64_t lowest, int64_t highest) {
  const Tensor result = Tensor::empty(DType::Long, Dims{count});
  const uint64_t range = static_cast<uint64_t>(highest) - static_cast<uint64_t>(lowest) + 1;  // 0 stands for all.
  Generator generator;
  for (int64_t& value : elements<int64_t>(result)) {
    const uint64_t bits = range == 0 || range >= uint64_t{1} << 28 ? generator.two_words() : generator.word();
    value = static_cast<int64_t>(range == 0 ? bits : bits % range + lowest);
  }
  return result;
}

Tensor draw_permutation(int64_t count) {
  const Tensor result = Tensor::empty(DType::Long, Dims{count});
  const std::span<int64_t> order = elements<int64_t>(result);
  std::iota(order.begin(), order.end(), 0);
  Generator generator;
  for (size_t i = 0; i + 1 < order.size(); ++i) std::swap(order[i], order[i + generator.word() % (order.size() - i)]);
  return result;
}

/// Fills `indices` with positions in `weights`, each as likely as its weight. Overwrites the weights.
void draw_with_replacement(Generator& generator, std::span<double> weights, std::span<int64_t> indices) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  for (int64_t& index : indices) {
    const double point = generator.uniform<double>() * weights.back();
    index = std::upper_bound(weights.begin(), weights.end() - 1, point) - weights.begin();
  }
}

/// Takes the first to arrive in a race, in which each waits an exponential time with its weight as the rate.
void draw_without_replacement(Generator& generator, std::span<double> weights, std::span<int64_t> indices) {
  for (double& weight : weights) weight = -std::log1p(-generator.uniform<double>()) / weight;
  std::vector<int64_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort_copy(order, indices,
                                 [&](int64_t a, int64_t b) { return std::strong_order(weights[a], weights[b]) < 0; });
}

Tensor multinomial_shape(const Tensor& self, int64_t count, bool with_replacement) {
  check(self.dim() == 1 || self.dim() == 2, "the probabilities must be a vector or a matrix");
  check(is_floating(self.dtype()), "only floating-point probabilities are supported, but got {}", self.dtype());
  check(count > 0, "the number of samples must be positive");
  check(with_replacement || count <= self.size(-1),
        "without replacement, there cannot be more samples than categories");
  Dims sizes = self.sizes();
  sizes.back() = count;
  return Tensor::meta(DType::Long, sizes);
}

Tensor multinomial(const Tensor& self, int64_t count, bool with_replacement) {
  const Tensor result = Tensor::empty(DType::Long, multinomial_shape(self, count, with_replacement).sizes());
  const Tensor all_weights = copy_as(self, DType::Double, Geometry::contiguous(self.sizes()).strides);
  const auto draw = with_replacement && count > 1 ? draw_with_replacement : draw_without_replacement;
  Generator generator;
  for (int64_t row = 0; row < result.numel() / count; ++row) {
    const std::span<double> weights = elements<double>(all_weights).subspan(row * self.size(-1), self.size(-1));
    check(std::ranges::all_of(weights, [](double weight) { return std::isfinite(weight) && weight >= 0; }),
          "a probability is negative or not finite");
    check(std::reduce(weights.begin(), weights.end()) > 0, "all probabilities are zero");
    draw(generator, weights, elements<int64_t>(result).subspan(row * count, count));
  }
  return result;
}

/// Defines a draw for each element of one or two tensors of parameters. These do not follow PyTorch's sequences.
void define_sampler(Library& library, const char* schema, double (*sample)(std::mt19937&, double, double)) {
  const auto shape_rule = [](const Tensor& first, const IValue& next) {
    check(is_floating(first.dtype()), "the parameters must be floating point, but are {}", first.dtype());
    return Tensor::meta(first.dtype(),
                        next.is_tensor() ? broadcast_sizes(first.sizes(), next.to_tensor().sizes()) : first.sizes());
  };
  const auto kernel = [=](const Tensor& first, const IValue& next) {
    const Geometry layout = shape_rule(first, next).geometry();
    const Tensor a = copy_as(expand(first, layout.sizes), DType::Double, layout.strides);
    const Tensor b =
        next.is_tensor() ? copy_as(expand(next.to_tensor(), layout.sizes), DType::Double, layout.strides) : a;
    Generator generator;
    for (int64_t i = 0; i < a.numel(); ++i)
      a.data<double>()[i] = sample(generator.engine(), a.data<double>()[i], b.data<double>()[i]);
    return cast(a, first.dtype());
  };
  library.opaque(schema, shape_rule, with_generator(boxed(kernel))).random();
}

void define_samplers(Library& library) {
  define_sampler(library, "aten::poisson(Tensor self, Generator? generator=None) -> Tensor",
                 [](std::mt19937& engine, double rate, double) {
                   check(rate >= 0 && rate < 0x1p62,
                         "invalid Poisson rate, expected rate to be non-negative, but got {}", rate);
                   return rate == 0 ? 0 : static_cast<double>(std::poisson_distribution<int64_t>(rate)(engine));
                 });
  define_sampler(library, "aten::_standard_gamma(Tensor self, Generator? generator=None) -> Tensor",
                 [](std::mt19937& engine, double shape, double) {
                   check(shape >= 0 && std::isfinite(shape), "the shape must be finite and not negative, but is {}",
                         shape);
                   return shape == 0 ? 0 : std::gamma_distribution(shape)(engine);
                 });
  define_sampler(library, "aten::binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor",
                 [](std::mt19937& engine, double trials, double p) {
                   check(trials < 0x1p62 && !std::isnan(p), "cannot draw {} trials of probability {}", trials, p);
                   return static_cast<double>(
                       std::binomial_distribution(truncate(std::max(trials, 0.0)), std::clamp(p, 0.0, 1.0))(engine));
                 });
}

void define_seeding(Library& library) {
  const auto define = [&](const char* schema, const auto& function) {
    library.builtin(schema, function).random().with_effects().ends_region();
  };
  define("aten::manual_seed(int seed) -> ()", [](int64_t seed) { manual_seed(seed); });
  define("aten::Generator(*, Device? device=None, int? seed=None) -> Generator",
         [](const IValue& /*device*/, std::optional<int64_t> seed) {
           constexpr int64_t pytorch_default = 67280421310721;
           return GeneratorObject::make(seed.value_or(pytorch_default));
         });
  define("aten::manual_seed.generator(Generator(a!) self, int seed) -> Generator(a!)",
         [](const IValue& self, int64_t seed) {
           GeneratorObject(self).restart(seed);
           return self;
         });
  define("aten::seed(Generator(a!) self) -> int", [](const IValue& self) {
    const int64_t seed = std::random_device()();
    GeneratorObject(self).restart(seed);
    return seed;
  });
  define("aten::initial_seed(Generator self) -> int", [](const IValue& self) { return GeneratorObject(self).seed(); });
}

const Family family("generator", [](Library& library) {
  define_seeding(library);
  library
      .opaque("relight::uniform(int count, ScalarType dtype) -> Tensor", real_vector,
              [](int64_t count, DType dtype) {
                return draw_reals(count, dtype,
                                  [](Generator& generator, auto values) { fill_uniform(generator, values); });
              })
      .random();
  library
      .opaque("relight::normal(int count, ScalarType dtype, bool in_blocks) -> Tensor", real_vector,
              [](int64_t count, DType dtype, bool in_blocks) {
                return draw_reals(count, dtype, [=](Generator& generator, auto values) {
                  fill_normal(generator, values, in_blocks);
                });
              })
      .random();
  library.opaque("relight::random_integers(int count, int lowest, int highest) -> Tensor", long_vector, draw_integers)
      .random();
  library.opaque("relight::random_permutation(int count) -> Tensor", long_vector, draw_permutation).random();
  library
      .opaque(
          "aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? generator=None) -> "
          "Tensor",
          multinomial_shape, with_generator(boxed(multinomial)))
      .random();
  define_samplers(library);
});

}  // namespace

void manual_seed(uint64_t seed) { Generator().seed(seed); }

Kernel with_generator(Kernel kernel) {
  return [kernel = std::move(kernel)](Args args) {
    const auto generator = std::ranges::find(args, IValue::Kind::Object, &IValue::kind);
    if (generator == args.end()) return kernel(args);
    if (LocalKeys::current().has(DispatchKey::Functionalize))
      throw NeedsData("it draws from a torch.Generator, whose state a plan cannot hold");
    return GeneratorObject(*generator).serve(kernel, args);
  };
}

}  // namespace relight
