#include <algorithm>

#include "runtime/ops/named_arguments.h"

/// Less common spellings of matrix products.
namespace relight {
namespace {

constexpr std::string_view subscripts = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

char subscript(int64_t number) {
  check(number >= 0 && number < std::ssize(subscripts), "subscripts go from 0 to {}, but one is {}",
        subscripts.size() - 1, number);
  return subscripts[number];
}

/// `einsum`, with each operand followed by its subscripts as numbers. Those of the result may come last.
Tensor einsum_by_lists(Args args) {
  check(args.size() >= 2, "each operand needs a list of subscripts");
  const auto spelled = [](const IValue& list) {
    std::string letters;
    for (const int64_t number : list.to_dims()) letters += subscript(number);
    return letters;
  };
  Tensors operands;
  std::string equation;
  for (size_t i = 0; i + 1 < args.size(); i += 2) {
    operands.push_back(args[i].to_tensor());
    equation += (i > 0 ? "," : "") + spelled(args[i + 1]);
  }
  return call<"aten::einsum">(args.size() % 2 == 0 ? equation : equation + "->" + spelled(args.back()), operands);
}

/// The product of three tensors, each of which lacks some dimensions, summed over others.
Tensor trilinear(const Tensor& a, const Tensor& b, const Tensor& c, const Dims& lacking_in_a, const Dims& lacking_in_b,
                 const Dims& lacking_in_c, const Dims& summed) {
  const int64_t rank = a.dim() + std::ssize(lacking_in_a);
  const auto all_but = [&](const Dims& dims) {
    Dims rest;
    std::ranges::set_difference(identity_order(rank), wrap_dims(dims, rank), std::back_inserter(rest));
    return rest;
  };
  return packed(einsum_by_lists(std::array<IValue, 7>{a, all_but(lacking_in_a), b, all_but(lacking_in_b), c,
                                                      all_but(lacking_in_c), all_but(summed)}));
}

/// Defines the overload of `name` that multiplies in the type `out_dtype`.
void define_widened(Library& library, const std::string& name, std::string_view operands, std::string_view rest = "") {
  composite_by_name(library, fmt::format("{}.dtype({}, ScalarType out_dtype{}) -> Tensor", name, operands, rest),
                    [name](const NamedArguments& given) {
                      const Operator& plain = find_operator(name.c_str());
                      std::vector<IValue> arguments = given.arguments_for(plain.schema);
                      for (IValue& argument : arguments) {
                        if (argument.is_tensor()) argument = cast(argument.to_tensor(), given.get<DType>("out_dtype"));
                      }
                      return plain.call(arguments);
                    })
      .autocast(CastPolicy::Reduce);
}

const Family family("product_forms", [](Library& library) {
  library.composite("aten::einsum.sublist(Tensor a, ...) -> Tensor", einsum_by_lists).may_return_input();
  library.composite(
      "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, "
      "int "
      "unroll_dim=1) -> Tensor",
      trilinear);
  library.composite(
      "aten::_addmm_activation(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1, bool "
      "use_gelu=False) -> Tensor",
      [](const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha, bool is_gelu) {
        const Tensor sums = call<"aten::addmm">(self, a, b, beta, alpha);
        return is_gelu ? call<"aten::gelu">(sums) : call<"aten::relu">(sums);
      });
  constexpr std::string_view factors = ", *, Scalar beta=1, Scalar alpha=1";
  define_widened(library, "aten::mm", "Tensor self, Tensor mat2");
  define_widened(library, "aten::bmm", "Tensor self, Tensor mat2");
  define_widened(library, "aten::addmm", "Tensor self, Tensor mat1, Tensor mat2", factors);
  define_widened(library, "aten::baddbmm", "Tensor self, Tensor batch1, Tensor batch2", factors);
});

}  // namespace
}  // namespace relight
