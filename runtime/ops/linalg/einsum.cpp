#include <algorithm>
#include <cctype>
#include <map>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// One label for each dimension: a letter, or for those under an ellipsis, -1 for the last, -2 for the one before it...
using Labels = Dims;

/// The labels of a term such as `b...ij`, given how many dimensions an ellipsis stands for.
Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else {
      check(std::isalpha(static_cast<unsigned char>(term[i])) != 0,
            "the subscripts '{}' must be letters, with at most one ellipsis", term);
      labels.push_back(term[i]);
    }
  }
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels order;  ///< It lists each label once: those of the output, and then those that are summed over.
  int64_t output_rank = 0;
};

Equation parse_equation(std::string text, const Tensors& operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view rest = std::string_view(text).substr(0, arrow);
  const int64_t terms = std::ranges::count(rest, ',') + 1;
  check(terms == std::ssize(operands), "the equation '{}' has {} operands, but {} were given", text, terms,
        operands.size());

  Equation equation;
  std::map<int64_t, int> uses;
  for (const Tensor& operand : operands) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    const Labels& labels =
        equation.inputs.emplace_back(parse_term(term, operand.dim() - std::ssize(parse_term(term, 0))));
    check(std::ssize(labels) == operand.dim(), "the subscripts '{}' do not fit the operand {}", term, operand);
    for (const int64_t label : labels) ++uses[label];
  }

  if (arrow == std::string::npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) equation.order.push_back(label);
    }
  } else {
    equation.order =
        parse_term(std::string_view(text).substr(arrow + 2), std::distance(uses.begin(), uses.lower_bound(0)));
  }
  equation.output_rank = std::ssize(equation.order);
  for (const int64_t label : equation.order) {
    check(uses.erase(label) == 1, "each output subscript of '{}' must appear once, and in some input", text);
  }
  for (const auto& [label, count] : uses) equation.order.push_back(label);
  return equation;
}

/// A view with one dimension for each label in `order`: of size 1 if the operand lacks it, a diagonal if it repeats it.
Tensor aligned(const Tensor& operand, const Labels& labels, const Labels& order) {
  Geometry geometry{.sizes = Dims(order.size(), 1), .strides = Dims(order.size(), 0), .offset = operand.offset()};
  for (int64_t dim = 0; dim < operand.dim(); ++dim) {
    const int64_t place = std::ranges::find(order, labels[dim]) - order.begin();
    const int64_t first = std::ranges::find(labels, labels[dim]) - labels.begin();
    check(operand.size(dim) == operand.size(first), "a repeated subscript has different sizes in {}", operand);
    geometry.sizes[place] = operand.size(dim);
    geometry.strides[place] = bounded(geometry.strides[place] + operand.stride(dim));
  }
  return operand.view(geometry);
}

Tensor summed(const Tensor& self, const Dims& dims) {
  if (dims.empty()) return self;
  return sum(is_integral(self.dtype()) ? cast(self, DType::Long) : self, dims);
}

Dims joined(std::initializer_list<Dims> groups) {
  Dims all;
  for (const Dims& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

Dims sizes_at(const Tensor& self, const Dims& dims) {
  Dims sizes;
  for (const int64_t dim : dims) sizes.push_back(self.size(dim));
  return sizes;
}

/// `sum(a * b, depth)` as a batch of matrix products. Both have all of `depth` in full.
Tensor contract(const Tensor& a, const Tensor& b, const Dims& depth) {
  Dims sizes = broadcast_sizes(a.sizes(), b.sizes());  // From here on, a size that is broadcast is a plain 1.
  Dims batch;
  Dims rows;
  Dims columns;
  Dims units;
  for (int64_t dim = 0; dim < a.dim(); ++dim) {
    if (std::ranges::count(depth, dim) > 0) continue;
    const bool in_a = !is_same(a.size(dim), 1);
    const bool in_b = !is_same(b.size(dim), 1);
    (in_a ? (in_b ? batch : rows) : (in_b ? columns : units)).push_back(dim);
  }
  // With the operands exchanged, the result may come out contiguous.
  if (!rows.empty() && !columns.empty() && columns.back() < rows.front()) return contract(b, a, depth);

  const Dims left = joined({batch, rows, depth, columns, units});
  const Dims right = joined({batch, depth, columns, rows, units});
  const Size batch_size = numel(sizes_at(a, batch));
  const Size depth_size = numel(sizes_at(a, depth));
  const Tensor product = matmul(reshape(permute(a, left), {batch_size, numel(sizes_at(a, rows)), depth_size}),
                                reshape(permute(b, right), {batch_size, depth_size, numel(sizes_at(b, columns))}));
  for (const int64_t dim : depth) sizes[dim] = 1;
  return product.view(Geometry::dense(sizes, left));
}

/// The product of two aligned operands, summed over the dimensions from `output_rank` on that none of `others` has.
Tensor multiply_pair(const Tensor& a, const Tensor& b, const Tensors& others, int64_t output_rank) {
  Dims in_both;
  Dims only_in_a;
  Dims only_in_b;
  for (int64_t dim = output_rank; dim < a.dim(); ++dim) {
    const auto has_dim = [&](const Tensor& operand) { return operand.size(dim) != 1; };
    if (std::ranges::any_of(others, has_dim) || (!has_dim(a) && !has_dim(b))) continue;
    (has_dim(a) ? (has_dim(b) ? in_both : only_in_a) : only_in_b).push_back(dim);
  }
  const Tensor left = summed(a, only_in_a);
  const Tensor right = summed(b, only_in_b);
  return in_both.empty() ? left * right : contract(left, right, in_both);
}

Tensor remove_operand(Tensors& operands, int64_t index) {
  check(index >= 0 && index < std::ssize(operands), "the contraction path names an operand that is not there");
  Tensor operand = operands[index];
  operands.erase(operands.begin() + index);
  return operand;
}

/// `path` names the two operands of each product, whose result joins the end of the list. By default, products go from
/// left to right.
Tensor einsum(const std::string& text, const Tensors& tensors, const std::optional<Dims>& path) {
  const Equation equation = parse_equation(text, tensors);
  Tensors operands;
  Dims sizes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    operands.push_back(aligned(tensors[i], equation.inputs[i], equation.order));
    sizes = broadcast_sizes(sizes, operands.back().sizes());
  }
  check(!path || operands.size() == 1 || path->size() == 2 * (operands.size() - 1),
        "the contraction path does not fit {} operands", operands.size());
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const Tensor b = remove_operand(operands, path ? std::max<int64_t>((*path)[step], (*path)[step + 1]) : 1);
    const Tensor a = remove_operand(operands, path ? std::min<int64_t>((*path)[step], (*path)[step + 1]) : 0);
    const Tensor product = multiply_pair(a, b, operands, equation.output_rank);
    operands.insert(path ? operands.end() : operands.begin(), product);
  }
  Dims summed_dims = identity_order(std::ssize(sizes));
  summed_dims.erase(summed_dims.begin(), summed_dims.begin() + equation.output_rank);
  return squeeze(tensors.size() == 1 ? summed(operands[0], summed_dims) : operands[0], summed_dims);
}

const Family family("einsum", [](Library& library) {
  library.composite("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor", einsum)
      .may_return_input();
});

}  // namespace
}  // namespace relight
