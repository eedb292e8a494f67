#include <atomic>
#include <thread>

#include "runtime/dispatch/schema_info.h"
#include "runtime/extension.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using enum DispatchKey;
using ::testing::HasSubstr;

const Tensor& any_tensor() {
  static const Tensor tensor = Tensor::scalar(1, DType::Float);
  return tensor;
}

/// A kernel of `test::name` that tells who it is.
CppFunction named(const std::string& name) {
  return [name](const Tensor& /*x*/) { return name; };
}

/// Defines `test::name` with a kernel for each key.
Registration define_name(std::initializer_list<DispatchKey> keys) {
  Library library("test");
  library.def("name(Tensor x) -> str");
  for (const DispatchKey key : keys) library.impl("name", key, named(std::string(to_string(key))));
  return library.install();
}

std::string name_for(DispatchKeySet keys = {CPU}) {
  return find_operator("test::name").call(std::array{IValue(any_tensor().with_keys(keys))}).to_str();
}

std::string refusal(const std::function<void(Library&)>& define) {
  return error_of([&] {
    Library library("test");
    define(library);
    library.install().remove();
  });
}

RELIGHT_LIBRARY_IMPL(early, CPU, library) {
  library.impl("twice", [](int64_t n) { return 2 * n; });
}

RELIGHT_LIBRARY(early, library) { library.def("twice(int n) -> int"); }

TEST(Library, StaticBlocksRegisterInAnyOrder) { EXPECT_EQ((call<"early::twice", int64_t>(21)), 42); }

TEST(Dispatch, KeysComeFromTheArgumentsAndTheThread) {
  const Registration registration = define_name({CPU, CUDA, SparseCPU, TESTING_ONLY_GenericMode});
  EXPECT_EQ(name_for({CPU}), "CPU");
  EXPECT_EQ(name_for({CPU, CUDA}), "CUDA");
  EXPECT_EQ(name_for({SparseCPU, AutogradCPU}), "SparseCPU");
  const IncludeKeys mode({TESTING_ONLY_GenericMode});
  EXPECT_EQ(name_for(), "TESTING_ONLY_GenericMode");
  std::jthread([] { EXPECT_EQ(name_for(), "CPU"); }).join();
  const ExcludeKeys without({TESTING_ONLY_GenericMode, Sparse});
  EXPECT_EQ(name_for({SparseCUDA}), "CUDA");
}

TEST(Dispatch, AliasesFollowThePrecedenceOfC10) {
  {
    const Registration registration = define_name({CompositeImplicitAutograd, Autograd, CPU, SparseCPU});
    EXPECT_EQ(name_for({CUDA}), "CompositeImplicitAutograd");
    EXPECT_EQ(name_for({AutogradCUDA}), "CompositeImplicitAutograd");
    EXPECT_EQ(name_for({AutogradCPU}), "Autograd");
    EXPECT_THAT(error_of([] { name_for({AutogradOther}); }), HasSubstr("register one for AutogradOther"));
  }
  const Registration registration = define_name({CompositeExplicitAutogradNonFunctional, CompositeExplicitAutograd,
                                                 CompositeImplicitAutogradNestedTensor, FuncTorchBatchedDecomposition});
  EXPECT_EQ(name_for({CPU}), "CompositeExplicitAutogradNonFunctional");
  EXPECT_EQ(name_for({XLA}), "CompositeExplicitAutograd");
  EXPECT_EQ(name_for({NestedTensorCPU}), "CompositeImplicitAutogradNestedTensor");
  EXPECT_EQ(name_for({FuncTorchBatched}), "FuncTorchBatchedDecomposition");
}

TEST(Dispatch, AKeyWithoutAKernelListsThoseWithOne) {
  const Registration registration = define_name({CPU, SparseCUDA, Autograd});
  EXPECT_EQ(error_of([] { name_for({XPU}); }),
            "test::name has no kernel for XPU; it has kernels for CPU, SparseCUDA, Autograd");
  const ExcludeKeys nothing_left({Dense});
  EXPECT_THAT(error_of([] { name_for(); }), HasSubstr("no kernel for Undefined"));
}

TEST(Dispatch, FallbacksRedispatchAndFallthroughsAreSkipped) {
  const Registration defined = define_name({CPU});
  Library library("test");
  library.fallback(TESTING_ONLY_GenericMode, [](const Operator& op, DispatchKeySet keys, Args args) -> IValue {
    return "mode, " + op.redispatch(keys.below(keys.highest()), args).to_str();
  });
  library.impl("name", TESTING_ONLY_GenericWrapper, [](DispatchKeySet keys, const Tensor& x) {
    return "wrapper, " +
           TypedOperator<std::string(const Tensor&)>("test::name").redispatch(keys.below(keys.highest()), x);
  });
  const Registration layers = library.install();
  constexpr DispatchKeySet keys{TESTING_ONLY_GenericMode, TESTING_ONLY_GenericWrapper};
  EXPECT_EQ(name_for(keys), "mode, wrapper, CPU");
  const Registration skipped = library.impl("name", TESTING_ONLY_GenericMode, CppFunction::fallthrough()).install();
  EXPECT_EQ(name_for(keys), "wrapper, CPU");
}

TEST(Dispatch, AKnownFallthroughStaysAmongLowerKeysAndGivesWayToAKernel) {
  const Registration defined = define_name({CPU});
  Library library("test");
  library.impl("name", TESTING_ONLY_GenericWrapper, CppFunction::fallthrough());
  library.impl("name", TESTING_ONLY_GenericMode, [](DispatchKeySet keys, const Tensor& /*x*/) {
    return std::string(keys.has(TESTING_ONLY_GenericWrapper) ? "above the wrapper" : "alone");
  });
  const Registration layers = library.install();
  for (int turn = 0; turn < 2; ++turn) {  // The first fills the table.
    EXPECT_EQ(name_for({TESTING_ONLY_GenericWrapper}), "CPU");
    EXPECT_EQ(name_for({TESTING_ONLY_GenericMode, TESTING_ONLY_GenericWrapper}), "above the wrapper");
  }
  const Registration covering = library.impl("name", TESTING_ONLY_GenericWrapper, named("wrapper")).install();
  EXPECT_EQ(name_for(), "CPU");
  EXPECT_EQ(name_for({TESTING_ONLY_GenericWrapper}), "wrapper");
}

TEST(Dispatch, AFallthroughOfOneBackendLeavesTheOthers) {
  const Registration defined = define_name({CPU, CUDA, SparseCUDA});
  const Registration skipped = Library("test").impl("name", SparseCPU, CppFunction::fallthrough()).install();
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(name_for({SparseCPU}), "CPU");
    EXPECT_EQ(name_for({CUDA}), "CUDA");
    EXPECT_EQ(name_for({SparseCUDA}), "SparseCUDA");
  }
}

TEST(Dispatch, TypedCallsReachTypedAndBoxedKernels) {
  using Pair = std::tuple<std::vector<double>, std::optional<Tensor>>;
  Library library("test");
  library.def("pair(Tensor?[] xs, float[] v) -> (float[], Tensor?)");
  library.impl("pair", CPU, [](const std::vector<std::optional<Tensor>>& xs, const std::vector<double>& v) {
    return Pair(v, xs[0]);
  });
  library.impl("pair", CUDA, [](Args args) { return IValue::tuple({args[1], IValue()}); });
  const Registration registration = library.install();

  const TypedOperator<Pair(const std::vector<std::optional<Tensor>>&, const std::vector<double>&)> pair("test::pair");
  EXPECT_EQ(std::get<1>(pair({any_tensor()}, {})).value().identity(), any_tensor().identity());
  const auto [values, none] = pair({any_tensor().with_keys({CUDA})}, {1.5});
  EXPECT_EQ(values, std::vector{1.5});
  EXPECT_FALSE(none);
  EXPECT_EQ(to_string(pair.op().call(std::array{literal("[None]"), literal("[2.5]")})), "([2.5], None)");
  EXPECT_THAT(error_of([] { TypedOperator<Tensor(int64_t)>("test::pair"); }), HasSubstr("number of arguments is 1"));
}

TEST(Library, InfersASchemaAndIsThenConservative) {
  Library library("test");
  library.def("f",
              [](const Tensor& x, const Dims&, std::optional<DType>, const Scalar&) { return std::pair(x, true); });
  const Registration registration = library.install();
  const Operator& op = find_operator("test::f");
  EXPECT_EQ(to_string(op.schema), "test::f(Tensor _0, int[] _1, ScalarType? _2, Scalar _3) -> (Tensor, bool)");
  EXPECT_EQ(op.schema.alias_analysis, AliasAnalysisKind::Conservative);
}

TEST(Library, ComparesASignatureWithItsSchemaUnlessTagged) {
  const auto with = [](const CppFunction& kernel) {
    return refusal([&](Library& library) { library.def("f(Tensor x, int n) -> Tensor", kernel); });
  };
  const auto identity = [](const Tensor& x) { return x; };
  EXPECT_THAT(with([](const Tensor& x, double) { return x; }),
              HasSubstr("argument 'n' is float in C++, but int in the schema"));
  EXPECT_THAT(with([](const Tensor&, int64_t n) { return n; }), HasSubstr("result 0 is int in C++, but Tensor"));
  EXPECT_THAT(with([](const Tensor&, int64_t) {}), HasSubstr("number of results is 0 in C++, but 1"));
  EXPECT_THAT(with(identity), HasSubstr("number of arguments is 1 in C++, but 2"));
  EXPECT_EQ(with({identity, NoInferSchemaTag()}), "");
  EXPECT_THAT(with({[](const Tensor& x, int64_t, int64_t) { return x; }, NoInferSchemaTag()}),
              HasSubstr("it takes 3 arguments"));

  const Registration early = Library("test").impl("f", CPU, identity).install();
  EXPECT_THAT(refusal([](Library& library) { library.def("f(int n) -> int"); }), HasSubstr("a kernel does not fit"));
}

TEST(Library, RefusesWhatCouldNotWorkAndThenRegistersNothing) {
  const auto defining = [](const char* schema) {
    return refusal([&](Library& library) {
      library.def("fine() -> int");
      library.def(schema);
    });
  };
  EXPECT_THAT(defining("aten::relu(Tensor x) -> Tensor"), HasSubstr("aten::relu is defined already"));
  EXPECT_THAT(defining("fine() -> int"), HasSubstr("defined twice"));
  EXPECT_THAT(defining("f(int a, int a) -> int"), HasSubstr("two arguments 'a'"));
  EXPECT_THAT(defining("f(int a='text') -> int"), HasSubstr("the default of 'a' is no int"));
  EXPECT_THAT(defining("f(Tensor x"), HasSubstr("expected"));
  EXPECT_EQ(Dispatcher::instance().try_find("test::fine"), nullptr);

  EXPECT_THAT(refusal([](Library& library) { library.impl("f", Dense, named("")); }),
              HasSubstr("no call reaches Dense"));
  EXPECT_THAT(refusal([](Library& library) { library.fallback(XLA, named("")); }), HasSubstr("must be boxed"));
  EXPECT_THAT(refusal([](Library& library) { library.impl("aten::dim", CPU, named("")); }),
              HasSubstr("takes no kernel"));
  EXPECT_THAT(refusal([](Library& library) { library.def("f(Tensor(a!) x) -> ()", AliasAnalysisKind::PureFunction); }),
              HasSubstr("no pure function"));
  EXPECT_THAT(error_of([] { Library().def("f() -> int"); }), HasSubstr("needs a namespace"));
}

TEST(Library, VerifiesWithoutRegistering) {
  const auto verify = [](const char* schema, DispatchKey key) {
    Library library("test");
    library.def(schema);
    return error_of([&] { library.impl("name", key, named("other")).verify(); });
  };
  EXPECT_EQ(verify("name(Tensor x) -> str", CPU), "test::name is not registered");
  const Registration registration = define_name({CPU});
  EXPECT_EQ(verify("name(Tensor x) -> str", CPU), "");
  EXPECT_EQ(verify("name(Tensor x) -> str", CUDA), "test::name has no kernel for CUDA");
  EXPECT_THAT(verify("name(Tensor y) -> str", CPU), HasSubstr("is registered as test::name(Tensor x)"));
  EXPECT_EQ(name_for(), "CPU");
}

TEST(Registrations, RestoreWhatTheyCoveredInAnyOrder) {
  Registration defined = define_name({CPU});
  const Operator& op = find_operator("test::name");
  Registration second = Library("test", CPU).impl("name", named("second")).install();
  Registration third = Library("test", CPU).impl("name", named("third")).install();
  EXPECT_EQ(name_for(), "third");
  second.remove();
  EXPECT_EQ(name_for(), "third");
  third = {};
  EXPECT_EQ(name_for(), "CPU");

  const auto call_old = [&] { return op.call(std::array{IValue(any_tensor())}).to_str(); };
  defined.remove();
  EXPECT_TRUE(Dispatcher::instance().overloads(Symbol("test::name")).empty());
  EXPECT_EQ(error_of(call_old), "test::name is no longer registered");
  defined = define_name({CompositeExplicitAutograd});
  EXPECT_EQ(call_old(), "CompositeExplicitAutograd");
}

TEST(Registrations, AreSafeWhileOtherThreadsCall) {
  const Registration defined = define_name({CPU});
  std::atomic<int> covered = 0;
  const auto call_and_look = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::string name = name_for();
      ASSERT_THAT(name, ::testing::AnyOf("CPU", "a kernel that covers it"));
      covered += name == "CPU" ? 0 : 1;
      for (const FunctionSchema* schema : Dispatcher::instance().overloads(Symbol("test::name")))
        ASSERT_EQ(schema->results.size(), 1);
    }
  };
  const std::array callers{std::jthread(call_and_look), std::jthread(call_and_look)};
  for (int round = 0; round < 1000 || covered == 0; ++round) {
    Library library("test");
    library.def("name.other(int n) -> str");
    const Registration covering = library.impl("name", CPU, named("a kernel that covers it")).install();
    if (round >= 1000) std::this_thread::yield();
  }
}

constexpr SchemaArgument input(size_t index) { return {SchemaArgument::Kind::Input, index}; }
constexpr SchemaArgument result{SchemaArgument::Kind::Output, 0};

TEST(SchemaInfo, TellsWritesFromAnnotationsTraitsAndValues) {
  SchemaInfo norm(find_operator("aten::batch_norm"));
  EXPECT_TRUE(norm.is_mutable("running_mean"));
  EXPECT_FALSE(norm.is_mutable("weight"));
  norm.add_argument_value("training", false);
  EXPECT_FALSE(norm.is_mutable());

  SchemaInfo add(find_operator("aten::add_.Tensor"));
  EXPECT_TRUE(add.is_mutable("self") && add.is_mutable(result));
  EXPECT_FALSE(add.is_mutable("other") || add.may_alias(input(1), result));
  add.add_argument_value("self", any_tensor());
  add.add_argument_value("other", unsqueeze(any_tensor(), 0));
  EXPECT_TRUE(add.is_mutable("other") && add.may_alias(input(0), input(1)) && add.may_alias(input(1), result));
  EXPECT_THAT(error_of([&] { add.is_mutable("beta"); }), HasSubstr("has no argument 'beta'"));
}

TEST(SchemaInfo, TellsAliasesAndRandomness) {
  const SchemaInfo split(find_operator("aten::split.Tensor"));
  EXPECT_FALSE(split.may_alias(input(0), result));
  EXPECT_TRUE(split.may_contain_alias(input(0), result));
  EXPECT_FALSE(SchemaInfo(find_operator("aten::relu")).may_alias(input(0), result));
  EXPECT_FALSE(SchemaInfo(find_operator("aten::relu")).is_nondeterministic());
  EXPECT_TRUE(SchemaInfo(find_operator("aten::rand")).is_nondeterministic());

  SchemaInfo dropout(find_operator("aten::dropout"));
  EXPECT_TRUE(dropout.may_alias(input(0), result) && dropout.is_nondeterministic());
  dropout.add_argument_value("train", false);
  EXPECT_FALSE(dropout.is_nondeterministic());
}

}  // namespace
}  // namespace relight::testing
