#include "runtime/ops/script/tensor_text.h"

#include <algorithm>
#include <cmath>

#include "ir/sizes/extents.h"
#include "ir/values/element_values.h"
#include "ir/values/quantizer.h"
#include "ir/values/sparse.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

using Numbers = std::span<const double>;

/// One notation for all of some numbers, which suits their range.
class Notation {
 public:
  explicit Notation(Numbers numbers) {
    std::vector<double> sizes;
    for (const double number : numbers) {
      if (std::isfinite(number)) sizes.push_back(std::abs(number));
    }
    const auto digits = [](double size) { return size == 0 ? 1 : static_cast<int>(std::floor(std::log10(size))) + 1; };
    const int least = sizes.empty() ? 1 : digits(std::ranges::min(sizes));
    const int most = sizes.empty() ? 1 : digits(std::ranges::max(sizes));
    const bool are_whole = std::ranges::all_of(sizes, [](double size) { return size == std::floor(size); });
    if (are_whole ? most > 9 : most - least > 4) {
      style_ = Style::Scientific;
      width_ = !are_whole && std::max(std::abs(least), std::abs(most)) > 99 ? 12 : 11;
    } else if (are_whole) {
      style_ = Style::Whole;
      width_ = most + 1;
    } else if (most > 5 || most < 0) {
      scale_ = std::pow(10, most - 1);
    } else {
      width_ = std::max(most, 1) + 6;
    }
  }

  int64_t width() const { return width_; }
  bool has_scale() const { return scale_ != 1; }
  std::string scale_line() const { return has_scale() ? fmt::format("{} *\n", scale_) : ""; }

  std::string operator()(double number) const {
    if (style_ == Style::Whole) return fmt::format("{:>{}g}", number, width_);
    if (style_ == Style::Scientific) return fmt::format("{:>{}.4e}", number, width_);
    return fmt::format("{:>{}.4f}", number / scale_, width_);
  }

 private:
  enum class Style : uint8_t { Whole, Fixed, Scientific };

  Style style_ = Style::Fixed;
  int64_t width_ = 7;
  double scale_ = 1;
};

std::string vector_text(Numbers numbers) {
  const Notation notation(numbers);
  std::string text = notation.scale_line();
  for (const double number : numbers) text += notation(number) + '\n';
  return text;
}

/// A matrix that is wider than a line comes in blocks of columns.
std::string matrix_text(Numbers numbers, int64_t columns, int64_t line_width, const std::string& indent) {
  const Notation notation(numbers);
  const int64_t block = std::max<int64_t>((line_width - std::ssize(indent)) / (notation.width() + 1), 1);
  std::string text;
  for (int64_t first = 0; first < columns; first += block) {
    const int64_t end = std::min(first + block, columns);
    if (block < columns) text += fmt::format("{}Columns {} to {}{}", first > 0 ? "\n" : "", first + 1, end, indent);
    if (notation.has_scale()) text += notation.scale_line() + indent;
    for (int64_t row = 0; row < std::ssize(numbers); row += columns) {
      if (row > 0) text += notation.has_scale() ? indent + ' ' : indent;
      for (int64_t column = first; column < end; ++column)
        text += notation(numbers[row + column]) + (column + 1 == end ? '\n' : ' ');
    }
  }
  return text;
}

/// Each matrix follows its indices, which count from 1 and start with `place`.
std::string matrices_text(Numbers numbers, std::span<const int64_t> sizes, int64_t line_width,
                          const std::string& place) {
  if (sizes.size() == 2) return fmt::format("({}.,.) = \n{}", place, matrix_text(numbers, sizes[1], line_width, " "));
  const size_t count = numbers.size() / sizes[0];
  std::vector<std::string> parts;
  for (int64_t i = 0; i < sizes[0]; ++i) {
    parts.push_back(matrices_text(numbers.subspan(i * count, count), sizes.subspan(1), line_width,
                                  fmt::format("{}{},", place, i + 1)));
  }
  return fmt::format("{}", fmt::join(parts, "\n"));
}

std::vector<double> numbers_in(const Tensor& tensor) {
  require_room<std::string>(tensor.numel());
  const Tensor plain = contents(tensor);
  std::vector<double> numbers;
  for_each_element(plain, [&](const std::byte* at) {
    numbers.push_back(element_value(Scalar::load(at, plain.dtype()), plain.dtype()).to_double());
  });
  return numbers;
}

std::string elements_text(const Tensor& tensor, int64_t line_width) {
  const std::vector<double> numbers = numbers_in(tensor);
  const std::vector<int64_t> sizes(tensor.sizes().begin(), tensor.sizes().end());
  if (numbers.empty()) return "";
  switch (sizes.size()) {
    case 0: return fmt::format("{}\n", numbers[0]);
    case 1: return vector_text(numbers);
    case 2: return matrix_text(numbers, sizes[1], line_width, "");
    default: return matrices_text(numbers, sizes, line_width, "");
  }
}

std::string type_text(const Tensor& tensor) {
  if (!tensor.is_quantized()) return fmt::format("CPU{}Type", tensor.dtype());
  return fmt::format("QuantizedCPU{}Type", find_quantized_type(static_cast<int64_t>(tensor.quantizer()->type))->name);
}

/// All of its elements could be far too many.
std::string sparse_text(const Tensor& tensor, int64_t line_width) {
  const Parts& parts = *tensor.parts();
  std::string text = fmt::format("[ {}\n", tensor);
  for (size_t i = 0; i < parts.tensors.size(); ++i)
    text += fmt::format("{}:\n{}\n", part_name(parts, i), tensor_text(parts.tensors[i], line_width));
  return text + "]";
}

}  // namespace

std::string tensor_text(const Tensor& tensor, int64_t line_width) {
  if (is_sparse(tensor)) return sparse_text(tensor, line_width);
  return fmt::format("{}[ {}{{{}}} ]", elements_text(tensor, line_width), type_text(tensor),
                     fmt::join(tensor.sizes(), ","));
}

}  // namespace relight
