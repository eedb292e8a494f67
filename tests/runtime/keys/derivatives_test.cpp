// Compares derivatives with finite differences, in double precision and from fixed seeds.

#include <set>

#include "runtime/keys/autograd/reverse.h"
#include "runtime/ops/indexing/indexing.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using Body = std::function<Tensor(const Tensors&)>;

/// The operators whose calls have been differentiated.
std::set<const Operator*> covered;

Tensor noise(const Dims& sizes, unsigned seed) { return random_tensor(sizes, seed, DType::Double); }

/// A number that depends on each element of `result` in another way.
Tensor weighed(const Tensor& result) { return call<"aten::sum">(result * noise(result.sizes(), 99)); }

Tensors leaves_like(const Tensors& inputs) {
  Tensors leaves;
  for (const Tensor& input : inputs) leaves.emplace_back(detach(input)).set_requires_grad(true);
  return leaves;
}

Tensors gradients(const Body& body, const Tensors& leaves, bool creates_graph) {
  Tape& tape = *Tape::current();
  for (const Tensor& leaf : leaves) tape.read(leaf);  // Bodies take views without the dispatcher, unlike models.
  const Tensor total = weighed(body(leaves));
  for (const auto& version : tape.versions()) covered.insert(version->call ? version->call->op : nullptr);
  Tensors all = gradients_of(tape, {{total}, {Tensor()}, creates_graph}, leaves);
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].defined()) all[i] = full(leaves[i].sizes(), 0, DType::Double);
  }
  return all;
}

::testing::AssertionResult matches_differences(const Body& body, const Tensors& inputs) {
  constexpr double step = 1e-6;
  const GradientMode enabled(true);
  const auto value = [&] {
    const Tape tape;
    return item(weighed(body(leaves_like(inputs)))).to_double();
  };
  const Tensors actual = [&] {
    const Tape tape;
    return gradients(body, leaves_like(inputs), false);
  }();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor expected = Tensor::empty(DType::Double, inputs[i].sizes());
    double* slope = expected.data<double>();
    for_each_element(inputs[i], [&](std::byte* address) {
      double& element = *reinterpret_cast<double*>(address);
      const double center = std::exchange(element, element + step);
      const double above = value();
      element = center - step;
      *slope++ = (above - value()) / (2 * step);
      element = center;
    });
    if (auto result = is_close(actual[i], expected, 2e-6); !result) return result << ", for input " << i;
  }
  return ::testing::AssertionSuccess();
}

/// All first derivatives, as a function whose own derivatives are the second ones.
Body slopes_of(const Body& body) {
  return [body](const Tensors& leaves) {
    Tensors parts = gradients([&](const Tensors& x) { return tanh(body(x) * 0.25); }, leaves, true);
    for (Tensor& part : parts) part = as_vector(part);
    return cat(parts, 0);
  };
}

void check_both_orders(const std::string& name, const Body& body, const Tensors& inputs) {
  EXPECT_TRUE(matches_differences(body, inputs)) << name;
  EXPECT_TRUE(matches_differences(slopes_of(body), inputs)) << "the second derivative of " << name;
}

void check_both_orders(const std::string& name, const std::vector<Dims>& sizes, const Body& body) {
  Tensors inputs;
  for (const Dims& each : sizes) inputs.push_back(noise(each, inputs.size() + 1));
  check_both_orders(name, body, inputs);
}

/// Calls a pointwise operator on `tensors`, and makes up its other arguments.
Tensor call_on(const Operator& op, const Tensors& tensors) {
  std::vector<IValue> arguments;
  auto next = tensors.begin();
  for (const Argument& argument : op.schema.arguments) {
    if (argument.name == "mask" || argument.name == "condition") {
      arguments.emplace_back(tensor("Bool(3){1, 0, 1}"));
    } else if (argument.type->may_contain(TypeKind::Tensor)) {
      arguments.emplace_back(*next++);
    } else if (argument.default_value && !argument.default_value->is_none()) {
      arguments.push_back(*argument.default_value);
    } else if (argument.type->may_contain(TypeKind::String)) {
      arguments.emplace_back("floor");
    } else {
      arguments.push_back(argument.type->is(TypeKind::Int) ? IValue(1) : IValue(0.15 * (arguments.size() + 1)));
    }
  }
  return op.call(arguments).to_tensor();
}

/// Checks `op` wherever it is finite. Returns false if it has no derivative.
bool check_formula(const Operator& op) {
  for (const auto [center, radius] : {std::pair(0.0, 4.0), {0.5, 0.4}, {2.0, 0.8}}) {
    Tensors inputs;
    for (const Argument& argument : op.schema.arguments) {
      if (argument.type->may_contain(TypeKind::Tensor) && argument.name != "mask" && argument.name != "condition")
        inputs.push_back((noise(inputs.empty() ? Dims{2, 3} : Dims{3}, inputs.size() + 7) * radius) + center);
    }
    Tensor result;
    if (inputs.empty() || !error_of([&] { result = call_on(op, inputs); }).empty()) return true;
    if (!is_floating(result.dtype())) return true;
    if (!item(call<"aten::all">(call<"aten::abs">(result) < 100)).to_bool()) continue;
    const std::string error = error_of(
        [&] { check_both_orders(op.schema.full_name(), [&](const Tensors& x) { return call_on(op, x); }, inputs); });
    if (error.empty()) continue;
    EXPECT_THAT(error, ::testing::HasSubstr("is not implemented")) << op.schema.full_name();
    return false;
  }
  return true;
}

void check_formulas() {
  std::set<std::string> lacking;
  for (const Operator& op : Dispatcher::instance().operators()) {
    if (op.formula && !check_formula(op)) lacking.emplace(op.schema.name.name());
  }
  std::erase_if(lacking, [](const std::string& name) { return name.starts_with("special_"); });
  EXPECT_THAT(lacking, ::testing::UnorderedElementsAre("exponent", "i0", "igamma", "igammac", "mantissa", "mvlgamma",
                                                       "next_after"));
}

void check_reductions() {
  for (const auto reducer : {sum, prod, amax, amin, mean}) {
    check_both_orders("a reduction", {{2, 3, 2}}, [&](const Tensors& x) { return reducer(x[0], {0, 2}); });
  }
  for (const char* name : {"aten::cumsum", "aten::cumprod", "aten::logcumsumexp", "aten::cummax", "aten::cummin",
                           "aten::softmax.int", "aten::log_softmax.int", "aten::max.dim", "aten::sort"}) {
    const Body body = [&](const Tensors& x) {
      const IValue result = call_with_defaults(find_operator(name), std::array<IValue, 2>{x[0], 0});
      return (result.is_tensor() ? result : result.items()[0]).to_tensor();
    };
    EXPECT_TRUE(matches_differences(body, {noise({4, 2}, 3)})) << name;
  }
  const Tensor with_zeros = tensor("Double(3, 3){2, 0, 3, 0, 5, 0, 1, 2, 3}");
  EXPECT_TRUE(matches_differences([](const Tensors& x) { return prod(x[0], {1}); }, {with_zeros}));
  EXPECT_TRUE(matches_differences([](const Tensors& x) { return call<"aten::cumprod">(x[0], 1); }, {with_zeros}));
  check_both_orders("norm", {{3, 3}},
                    [](const Tensors& x) { return call<"aten::linalg_vector_norm">(x[0], 2, Dims{1}); });
}

void check_indexing() {
  const Tensor index = tensor("Long(5){2, 0, 2, 1, 2}");
  const Tensor table = tensor("Long(2, 3){1, 1, 0, 2, 1, 2}");
  for (const int64_t dim : {0, 1}) {
    check_both_orders("index_select", {{3, 4, 2}}, [&](const Tensors& x) { return index_select(x[0], dim, index); });
    check_both_orders("gather", {{3, 4}}, [&](const Tensors& x) { return gather_along(x[0], dim, table); });
  }
  check_both_orders("gather by rows", {{3, 2}},
                    [&](const Tensors& x) { return gather_along(x[0], 0, expand(unsqueeze(index, 1), {5, 2})); });
  check_both_orders("index", {{3, 2, 3}}, [&](const Tensors& x) {
    const IValue indices =
        IValue::list(Type::optional(Type::of(TypeKind::Tensor)), {table - 2, {}, narrow(index, 0, 0, 3)});
    return call<"aten::index.Tensor">(x[0], indices);
  });
  check_both_orders("take_along_dim", {{1, 4}},
                    [&](const Tensors& x) { return call<"aten::take_along_dim">(x[0], table, 1); });
  for (const char* reduction : {"sum", "prod", "mean", "amax", "amin"}) {
    for (const bool includes_self : {false, true}) {
      check_both_orders(reduction, {{4, 2}, {5, 2}}, [&](const Tensors& x) {
        return scatter_reduce(x[0], {index}, x[1], reduction, includes_self);
      });
    }
  }
  check_both_orders("index_copy", {{2, 4}, {2, 2}},
                    [&](const Tensors& x) { return call<"aten::index_copy">(x[0], 1, narrow(index, 0, 0, 2), x[1]); });
}

void check_contractions() {
  check_both_orders("matmul", {{2, 1, 2, 3}, {2, 3, 2}}, [](const Tensors& x) { return matmul(x[0], x[1]); });
  const Tensor ends = tensor("Int(3){1, 1, 4}");
  for (const std::vector<Dims>& sizes : {std::vector<Dims>{{4, 2}, {3, 2, 2}}, {{3, 2, 2}, {2, 4}}, {{2, 4}, {4, 2}}}) {
    check_both_orders("_grouped_mm", sizes,
                      [&](const Tensors& x) { return call<"aten::_grouped_mm">(x[0], x[1], ends); });
  }
  check_both_orders("_sparse_mm", {{4}, {3, 2}}, [](const Tensors& x) {
    const Tensor places = tensor("Long(2, 4){1, 0, 1, 1, 2, 0, 0, 2}");
    return call<"aten::_sparse_mm">(call<"aten::sparse_coo_tensor.indices">(places, x[0]), x[1]);
  });
  check_both_orders("einsum", {{2, 3, 3}, {2, 3}},
                    [](const Tensors& x) { return call<"aten::einsum">("zii,zj->ij", x); });
  check_both_orders("attention", {{1, 2, 2}, {1, 3, 2}, {1, 3, 2}},
                    [](const Tensors& x) { return call<"aten::scaled_dot_product_attention">(x[0], x[1], x[2]); });
  check_both_orders("conv2d", {{2, 4, 5, 3}, {2, 2, 2, 2}, {2}}, [](const Tensors& x) {
    return call<"aten::conv2d">(x[0], x[1], x[2], Dims{2, 1}, Dims{1, 0}, Dims{1, 2}, 2);
  });
  check_both_orders("conv_transpose1d", {{1, 2, 3}, {2, 2, 3}}, [](const Tensors& x) {
    return call<"aten::conv_transpose1d">(x[0], x[1], Tensor(), Dims{2}, Dims{1}, Dims{1}, 1, Dims{1});
  });
}

void check_matrices() {
  const auto symmetric = [](const Tensor& a) {
    return matmul(a, transpose(a, -1, -2)) + call<"aten::diag">(cast(iota(3), DType::Double) + 1);
  };
  check_both_orders("solve", {{2, 3, 3}, {2, 3, 2}},
                    [](const Tensors& x) { return call<"aten::linalg_solve">(x[0] * 4, x[1]); });
  check_both_orders("det", {{3, 3}}, [](const Tensors& x) { return call<"aten::linalg_det">(x[0]); });
  check_both_orders("cholesky", {{3, 3}},
                    [&](const Tensors& x) { return call<"aten::linalg_cholesky">(symmetric(x[0])); });
  check_both_orders("eigh", {{3, 3}}, [&](const Tensors& x) {
    const auto [values, vectors] = call<"aten::linalg_eigh", std::pair<Tensor, Tensor>>(symmetric(x[0]));
    return vectors * vectors * values;
  });
}

TEST(Derivatives, EveryRuleAndFormulaMatchesFiniteDifferences) {
  check_formulas();
  check_reductions();
  check_indexing();
  check_contractions();
  check_matrices();
  for (const Operator& op : Dispatcher::instance().operators())
    EXPECT_TRUE(!op.derivative || covered.contains(&op)) << "no case reaches the rule of " << op.schema.full_name();
}

/// A view of `base` that the next few random numbers choose.
Tensor random_view(Tensor base, std::mt19937& bits, bool may_repeat) {
  for (unsigned steps = bits() % 4; steps > 0 && base.dim() > 0; --steps) {
    const int64_t dim = bits() % base.dim();
    const int64_t start = bits() % base.size(dim);
    switch (bits() % (may_repeat ? 7 : 5)) {
      case 0: base = select(base, dim, start); break;
      case 1: base = slice(base, dim, start, std::nullopt, 1 + (bits() % 2)); break;
      case 2: base = narrow(base, dim, 0, start + 1); break;
      case 3: base = transpose(base, 0, dim); break;
      case 4: base = try_view(base, {base.numel()}).value_or(base); break;
      case 5: base = unfold(base, dim, std::min<int64_t>(2, base.size(dim)), 1); break;
      default: base = base.view(base.geometry().broadcast_to(broadcast_sizes(Dims(base.dim() + 1, 1), base.sizes())));
    }
  }
  return base;
}

TEST(Derivatives, FlowThroughRandomViewsAndWrites) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    const Body body = [seed](const Tensors& x) {
      std::mt19937 bits(seed);
      const Tensor memory = bits() % 2 == 0 ? clone(x[0]) : full(x[0].sizes(), 1, DType::Double);
      Tensor total = full(Dims(), 0, DType::Double);
      for (int step = 0; step < 5; ++step) {
        const Tensor read = random_view(bits() % 2 == 0 ? memory : x[0], bits, true);
        total = total + weighed(call<"aten::softmax.int">(read, -1) + read);
        const Tensor target = random_view(memory, bits, false);
        if (bits() % 3 == 0) call<"aten::sin_">(target);
        if (bits() % 3 == 0) copy_(target, total * 0.1);
      }
      return memory + total;
    };
    const Tensors input{seed % 3 == 0 ? slice(noise({3, 2, 4}, seed), 2, 1, 3) : noise({2, 2, 3}, seed)};
    EXPECT_TRUE(matches_differences(body, input)) << "seed " << seed;
    if (seed % 10 == 0) EXPECT_TRUE(matches_differences(slopes_of(body), input)) << "second order, seed " << seed;
  }
}

}  // namespace
}  // namespace relight::testing
