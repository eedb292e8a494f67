#include "ir/sizes/size_tape.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_map>

#include "ir/sizes/polynomial.h"

namespace relight {
namespace {

/// Only a long loop over integers comes near these.
constexpr size_t most_slots = 1 << 16;
constexpr size_t most_operations = 1 << 18;

__extension__ using Wide = __int128;

struct WordsHash {
  size_t operator()(std::span<const int64_t> words) const { return boost::hash_range(words.begin(), words.end()); }
};

struct Call {
  SizeFunction function;
  std::vector<Size> arguments;
  uint32_t first_result;
  size_t result_count;
};

/// What is known of a slot.
struct Entry {
  const Polynomial* polynomial;  ///< For an atom, it is that atom alone.
  const Call* call = nullptr;    ///< The call of which it is a result, if any.
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;
  std::vector<int64_t> excluded;
  std::optional<Size> replacement;
  /// What `simplified` gave, and how many replacements had been made by then.
  Size simplified;
  size_t simplified_after = 0;
};

}  // namespace

class SizeTape::Recording {
 public:
  explicit Recording(SizeTape& tape) : tape_(tape) {}

  Size add_atom(int64_t hint, const Call* call) {
    const Size atom = add_slot(Polynomial::of_atom(entries.size()), hint);
    entries.back().call = call;
    return atom;
  }

  Size simplified(Size size) {
    if (!size.is_slot()) return size;
    Entry& entry = entry_of(size);
    if (entry.simplified_after == replacements_) return entry.simplified;
    // Two atoms can come to stand for each other. Both are equal, so it does not matter where the circle is cut.
    entry.simplified_after = replacements_;
    entry.simplified = size;
    return entry.simplified = rebuilt(size, entry);
  }

  Size apply(Size::Operation operation, Size a, Size b) {
    a = simplified(a);
    b = simplified(b);
    const std::array key{static_cast<int64_t>(operation), a.word_, b.word_};
    if (const auto known = results_.find(key); known != results_.end()) return simplified(known->second);
    check(results_.size() < most_operations, "too much is computed from variable sizes");
    const Size result = evaluate(operation, a, b);
    results_.emplace(key, result);
    return result;
  }

  uint32_t record_call(SizeFunction function, std::span<const Size> arguments, std::span<const int64_t> hints) {
    std::vector<int64_t> key{reinterpret_cast<intptr_t>(function)};
    for (const Size argument : arguments) key.push_back(argument.identity());
    const auto [known, is_new] = calls_.try_emplace(std::move(key));
    Call& call = known->second;
    if (!is_new) return call.first_result;
    call = {function, {}, static_cast<uint32_t>(entries.size()), hints.size()};
    for (const Size argument : arguments) call.arguments.push_back(simplified(argument));
    for (const int64_t hint : hints) add_atom(hint, &call);
    return call.first_result;
  }

  /// Guards that `size`, which is a simplified slot, lies between two bounds.
  void narrow(Size size, Wide lowest, Wide highest) {
    Entry& entry = entry_of(size);
    if (lowest > entry.lowest) entry.lowest = static_cast<int64_t>(lowest);
    if (highest < entry.highest) entry.highest = static_cast<int64_t>(highest);
    if (entry.lowest != entry.highest || entry.replacement) return;

    entry.replacement = entry.lowest;
    const Polynomial& polynomial = *entry.polynomial;
    if (const Polynomial::Monomial* term = polynomial.newest_if_linear(); term && polynomial.terms().size() > 1) {
      const Polynomial atom = Polynomial::of_atom(term->atoms[0]);
      const Size value = size_for(atom - ((polynomial - Polynomial(entry.lowest)) * Polynomial(term->coefficient)));
      entries[term->atoms[0]].replacement = value;
    }
    ++replacements_;
  }

  std::deque<Entry> entries;

 private:
  /// `a - b` as `scale * size + constant`, in which all differences that are multiples of each other have one `size`.
  struct Difference {
    Size size;
    Wide scale;
    Wide constant;
  };

  Entry& entry_of(Size slot) { return entries[slot.slot().index]; }
  Size atom(Polynomial::Atom number) const { return Size(tape_.slots_[number]); }
  Polynomial polynomial_of(Size size) { return size.is_slot() ? *entry_of(size).polynomial : Polynomial(size.word_); }

  Size add_slot(Polynomial polynomial, int64_t hint) {
    check(entries.size() < most_slots, "too much is computed from variable sizes");
    const Size size(tape_.slots_.emplace_back(SizeSlot{&tape_, static_cast<uint32_t>(entries.size()), hint}));
    const Polynomial& kept = sizes_.emplace(std::move(polynomial), size).first->first;
    entries.push_back({.polynomial = &kept, .simplified = size, .simplified_after = replacements_});
    return size;
  }

  /// The atoms of `polynomial` are simplified.
  Size size_for(Polynomial polynomial) {
    if (polynomial.is_constant()) return polynomial.constant();
    if (const auto known = sizes_.find(polynomial); known != sizes_.end()) return simplified(known->second);
    int64_t hint = polynomial.constant();
    for (const auto& [atoms, coefficient] : polynomial.terms()) {
      int64_t product = coefficient;
      for (const Polynomial::Atom factor : atoms) product = multiply_add_sizes(product, atom(factor).hint(), 0);
      if (!atoms.empty()) hint = multiply_add_sizes(product, 1, hint);
    }
    return add_slot(std::move(polynomial), hint);
  }

  /// `size` without the atoms that have been replaced.
  Size rebuilt(Size size, const Entry& entry) {
    if (entry.replacement) return simplified(*entry.replacement);
    const auto is_current = [&](Size part) { return simplified(part).word_ == part.word_; };
    if (const Call* call = entry.call) {
      if (std::ranges::all_of(call->arguments, is_current)) return size;
      std::vector<Size> results(call->result_count);
      compute_sizes(call->function, call->arguments, results);
      return simplified(results[size.slot().index - call->first_result]);
    }
    const auto has_current_atoms = [&](const Polynomial::Monomial& term) {
      return std::ranges::all_of(term.atoms, [&](Polynomial::Atom factor) { return is_current(atom(factor)); });
    };
    if (std::ranges::all_of(entry.polynomial->terms(), has_current_atoms)) return size;
    Polynomial sum;
    for (const auto& [atoms, coefficient] : entry.polynomial->terms()) {
      Polynomial product(coefficient);
      for (const Polynomial::Atom factor : atoms) product = product * polynomial_of(simplified(atom(factor)));
      sum = sum + product;
    }
    return size_for(std::move(sum));
  }

  Size evaluate(Size::Operation operation, Size a, Size b) {
    switch (operation) {
      case Size::Operation::Add: return size_for(polynomial_of(a) + polynomial_of(b));
      case Size::Operation::Subtract: return size_for(polynomial_of(a) - polynomial_of(b));
      case Size::Operation::Multiply: return size_for(polynomial_of(a) * polynomial_of(b));
      case Size::Operation::Divide: return quotient(a, b);
      case Size::Operation::Remainder: return a - (a / b * b);
      case Size::Operation::Equal: return guard_equality(a, b);
      case Size::Operation::Less: break;
    }
    const bool is_less = a.hint() < b.hint();
    is_less ? guard_margin(b, a, 1) : guard_margin(a, b, 0);
    return is_less;
  }

  /// It rounds toward zero, as C++ does.
  Size quotient(Size a, Size b) {
    check(b.hint() != 0, "a variable size is divided by zero");
    if (b <= 0) return -(a / -b);
    if (a < 0) return -(-a / b);
    const Polynomial divisor = polynomial_of(simplified(b));
    auto [whole_part, rest_part] = polynomial_of(simplified(a)).divided_by(divisor);
    const Size whole = size_for(std::move(whole_part));
    const Size rest = size_for(std::move(rest_part));
    // A stride that is divided by a larger one gives a plain zero, so that the strides made from that stay simple.
    const int64_t carry = floor_div(rest.hint(), b.hint());
    const bool is_settled = b.is_variable() ? carry == 0 || carry == -1 : !rest.is_variable();
    if (is_settled && carry * b <= rest && rest < (carry + 1) * b) return whole + carry;
    return whole + computed<floor_quotient>(rest, b);
  }

  /// Returns nothing if the difference is a constant.
  std::optional<Difference> difference_of(Size a, Size b) {
    const Polynomial left = polynomial_of(a);
    const Polynomial right = polynomial_of(b);
    const Polynomial varying = left.without_constant() - right.without_constant();
    if (varying.is_constant()) return std::nullopt;
    const int64_t scale = varying.content();
    const Size size = size_for(varying.divided_by(Polynomial(scale)).first);
    if (!size.is_slot()) return std::nullopt;
    return Difference{size, scale, Wide{left.constant()} - right.constant()};
  }

  /// Guards that `a - b` is at least `margin`.
  void guard_margin(Size a, Size b, int64_t margin) {
    const std::optional<Difference> difference = difference_of(a, b);
    if (!difference) return;
    const auto [size, scale, constant] = *difference;
    const Wide least = margin - constant;
    scale > 0 ? narrow(size, -floor_div(-least, scale), INT64_MAX) : narrow(size, INT64_MIN, floor_div(least, scale));
  }

  bool guard_equality(Size a, Size b) {
    const bool are_equal = a.hint() == b.hint();
    const std::optional<Difference> difference = difference_of(a, b);
    if (!difference || difference->constant % difference->scale != 0) return are_equal;
    const Wide root = -difference->constant / difference->scale;
    Entry& entry = entry_of(difference->size);
    if (are_equal) {
      narrow(difference->size, root, root);
    } else if (root >= entry.lowest && root <= entry.highest && std::ranges::count(entry.excluded, root) == 0) {
      entry.excluded.push_back(static_cast<int64_t>(root));
    }
    return are_equal;
  }

  SizeTape& tape_;
  size_t replacements_ = 0;
  std::unordered_map<Polynomial, Size, Polynomial::Hash> sizes_;
  std::unordered_map<std::vector<int64_t>, Call, WordsHash> calls_;
  std::unordered_map<std::array<int64_t, 3>, Size, WordsHash> results_;
};

/// Writes the program of a tape. A slot's guards follow it directly, and so precede any call that relies on them.
class SizeTape::Assembler {
 public:
  Assembler(const std::deque<Entry>& entries, SizeProgram& program) : program_(program) {
    program.initial_values_.resize(entries.size());
    temporary_ = add_value(0);
    for (Index slot = 0; slot < entries.size(); ++slot) {
      const Entry& entry = entries[slot];
      if (slot < program.input_ranges_.size()) {
        program.input_ranges_[slot] = {entry.lowest, entry.highest};
      } else {
        entry.call ? add_call(slot, *entry.call) : add_polynomial(slot, *entry.polynomial);
        if (entry.lowest != INT64_MIN || entry.highest != INT64_MAX)
          add({Kind::Within, slot, constant(entry.lowest), constant(entry.highest)});
      }
      for (const int64_t value : entry.excluded) add({Kind::Differs, slot, constant(value)});
    }
  }

 private:
  using Index = SizeProgram::Index;
  using Kind = SizeProgram::Instruction::Kind;

  void add(const SizeProgram::Instruction& instruction) { program_.instructions_.push_back(instruction); }

  Index add_value(int64_t value) {
    program_.initial_values_.push_back(value);
    return program_.initial_values_.size() - 1;
  }

  Index constant(int64_t value) {
    const auto [known, is_new] = constants_.try_emplace(value);
    if (is_new) known->second = add_value(value);
    return known->second;
  }

  void add_call(Index slot, const Call& call) {
    if (slot != call.first_result) return;
    add({Kind::Call, slot, static_cast<Index>(program_.calls_.size())});
    program_.calls_.push_back({call.function, static_cast<Index>(program_.arguments_.size()),
                               static_cast<Index>(call.arguments.size()), call.result_count});
    for (const Size argument : call.arguments)
      program_.arguments_.push_back(argument.is_slot() ? argument.slot().index : constant(argument.word_));
  }

  void add_polynomial(Index slot, const Polynomial& polynomial) {
    Index sum = constant(polynomial.constant());
    for (const auto& [atoms, coefficient] : polynomial.terms()) {
      if (atoms.empty()) continue;
      Index product = constant(coefficient);
      for (size_t i = 1; i < atoms.size(); ++i)
        add({Kind::MultiplyAdd, temporary_, std::exchange(product, temporary_), atoms[i], constant(0)});
      add({Kind::MultiplyAdd, slot, product, atoms[0], std::exchange(sum, slot)});
    }
  }

  SizeProgram& program_;
  Index temporary_;
  std::unordered_map<int64_t, Index> constants_;
};

SizeTape::SizeTape(std::span<const int64_t> inputs)
    : input_count_(inputs.size()), recording_(std::make_unique<Recording>(*this)) {
  for (const int64_t input : inputs) recording_->add_atom(input, nullptr);
}

SizeTape::~SizeTape() = default;

SizeTape::Recording& SizeTape::recording() const {
  if (!recording_) internal_error("a variable size is used after its plan was made");
  return *recording_;
}

int64_t SizeTape::pin(Size size) {
  if (const Size current = recording().simplified(size); current.is_slot()) {
    pins.push_back(location);
    apply(Size::Operation::Equal, current, current.hint());
  }
  return size.hint();
}

Size SizeTape::simplified(Size size) { return recording_ ? recording_->simplified(size) : size; }

Size SizeTape::apply(Size::Operation operation, Size a, Size b) { return recording().apply(operation, a, b); }

void SizeTape::record_call(SizeFunction function, std::span<const Size> arguments, std::span<const int64_t> hints,
                           std::span<Size> results) {
  const uint32_t first = recording().record_call(function, arguments, hints);
  for (size_t i = 0; i < results.size(); ++i) results[i] = Size(slots_[first + i]);
}

SizeProgram SizeTape::finish() {
  SizeProgram program;
  program.input_ranges_.resize(input_count_);
  const Assembler assembler(recording().entries, program);
  recording_.reset();
  return program;
}

}  // namespace relight
