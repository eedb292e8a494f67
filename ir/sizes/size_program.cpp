#include "ir/sizes/size_program.h"

#include <algorithm>

#include "ir/sizes/polynomial.h"

namespace relight {

std::optional<SizeValues> SizeProgram::run(std::span<const int64_t> inputs) const {
  const auto is_within = [](int64_t input, const auto& range) { return input >= range.first && input <= range.second; };
  if (!std::ranges::equal(inputs, input_ranges_, is_within)) return std::nullopt;
  std::vector<int64_t> values = initial_values_;
  std::ranges::copy(inputs, values.begin());
  try {
    return execute(values) ? std::optional(SizeValues(std::move(values))) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool SizeProgram::execute(std::vector<int64_t>& values) const {
  std::vector<int64_t> arguments;
  for (const auto [kind, target, a, b, c] : instructions_) {
    switch (kind) {
      case Instruction::Kind::MultiplyAdd: values[target] = multiply_add_sizes(values[a], values[b], values[c]); break;
      case Instruction::Kind::Call:
        arguments.clear();
        for (const Index argument : arguments_of(calls_[a])) arguments.push_back(values[argument]);
        calls_[a].function(arguments, {&values[target], calls_[a].result_count});
        break;
      case Instruction::Kind::Within:
        if (values[target] < values[a] || values[target] > values[b]) return false;
        break;
      case Instruction::Kind::Differs:
        if (values[target] == values[a]) return false;
    }
  }
  return true;
}

int64_t SizeProgram::bytes() const {
  return static_cast<int64_t>((initial_values_.size() * (sizeof(int64_t) + sizeof(SizeSlot))) +
                              (instructions_.size() * sizeof(Instruction)) + (calls_.size() * sizeof(Call)) +
                              (arguments_.size() * sizeof(Index)));
}

}  // namespace relight
