#pragma once

#include <array>
#include <compare>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>

#include "ir/support/error.h"

namespace relight {

class Size;
class SizeTape;

/// What a variable `Size` points to.
struct SizeSlot {
  SizeTape* tape;
  uint32_t index;
  int64_t hint;  ///< The value in the call that is being captured.
};

template <class T>
concept SizeOperand = std::same_as<T, Size> || std::integral<T>;
/// Two sizes, or a size and an integer.
template <class A, class B>
concept SizeOperands = SizeOperand<A> && SizeOperand<B> && !(std::integral<A> && std::integral<B>);

/// A size, a stride or an offset. It acts as an `int64_t`, and outside capture it is one.
///
/// Under capture it may be *variable*: a slot on a `SizeTape`, which records what is done with it so that one plan
/// template can serve many sizes.
///
///  - Arithmetic is recorded.
///  - A comparison gives the present answer, and leaves a *guard*: the template serves only sizes that answer alike.
///  - A conversion to an integer *pins* it: the template serves only the present value.
///
/// So code that was written for integers is always right, and it keeps sizes variable as long as it holds them in
/// `Size`s.
class Size {
 public:
  constexpr Size() = default;
  /// Throws for a narrow range of integers near 2^63, which stand for slots.
  template <std::integral T>
  constexpr Size(T value) : word_(static_cast<int64_t>(value)) {
    if (is_slot()) [[unlikely]] {
      refuse(word_);
    }
  }

  constexpr operator int64_t() const { return is_slot() ? pin() : word_; }

  /// Whether it may have another value in another call.
  bool is_variable() const { return is_slot() && simplified().is_slot(); }
  /// The present value, with no guard. It may steer only choices that are right for all values, as in a cost model.
  int64_t hint() const { return is_slot() ? slot().hint : word_; }
  /// A key for tables. Sizes with the same identity are equal in all calls, and a plain size is its own.
  int64_t identity() const { return is_slot() ? simplified().word_ : word_; }
  /// The tape that it is or was variable on, or null.
  SizeTape* tape() const { return is_slot() ? slot().tape : nullptr; }
  /// Itself if it is on a tape, and else a plain zero. A number that keeps its value elsewhere needs no more.
  Size slot_or_zero() const { return is_slot() ? *this : Size(); }

#define RELIGHT_SIZE_OPERATOR(Result, symbol, if_recorded)                           \
  template <class A, class B>                                                        \
    requires SizeOperands<A, B>                                                      \
  friend Result operator symbol(A left, B right) { /* NOLINT(*-macro-parentheses) */ \
    const Size a = left;                                                             \
    const Size b = right;                                                            \
    return are_plain(a, b) ? Result(a.word_ symbol b.word_) : (if_recorded);         \
  }
  RELIGHT_SIZE_OPERATOR(Size, +, record(Operation::Add, a, b))
  RELIGHT_SIZE_OPERATOR(Size, -, record(Operation::Subtract, a, b))
  RELIGHT_SIZE_OPERATOR(Size, *, record(Operation::Multiply, a, b))
  RELIGHT_SIZE_OPERATOR(Size, /, record(Operation::Divide, a, b))
  RELIGHT_SIZE_OPERATOR(Size, %, record(Operation::Remainder, a, b))
  RELIGHT_SIZE_OPERATOR(bool, ==, guard(Operation::Equal, a, b))
  RELIGHT_SIZE_OPERATOR(bool, !=, !guard(Operation::Equal, a, b))
  RELIGHT_SIZE_OPERATOR(bool, <, guard(Operation::Less, a, b))
  RELIGHT_SIZE_OPERATOR(bool, >, guard(Operation::Less, b, a))
  RELIGHT_SIZE_OPERATOR(bool, <=, !guard(Operation::Less, b, a))
  RELIGHT_SIZE_OPERATOR(bool, >=, !guard(Operation::Less, a, b))
  RELIGHT_SIZE_OPERATOR(std::strong_ordering, <=>, guard_order(a, b))
#undef RELIGHT_SIZE_OPERATOR

  Size operator-() const { return 0 - *this; }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator-=(Size other) { return *this = *this - other; }
  Size& operator*=(Size other) { return *this = *this * other; }
  Size& operator/=(Size other) { return *this = *this / other; }
  Size& operator%=(Size other) { return *this = *this % other; }
  Size& operator++() { return *this += 1; }
  Size& operator--() { return *this -= 1; }

  // These return nothing on overflow. For variable sizes, the tape throws instead.
  friend std::optional<Size> checked_sum(Size a, Size b) {
    if (!are_plain(a, b)) return a + b;
    int64_t sum = 0;
    return __builtin_add_overflow(a.word_, b.word_, &sum) ? std::nullopt : std::optional<Size>(sum);
  }
  friend std::optional<Size> checked_product(Size a, Size b) {
    if (!are_plain(a, b)) return a * b;
    int64_t product = 0;
    return __builtin_mul_overflow(a.word_, b.word_, &product) ? std::nullopt : std::optional<Size>(product);
  }

 private:
  friend class SizeTape;
  friend class SizeValues;

  enum class Operation : uint8_t { Add, Subtract, Multiply, Divide, Remainder, Equal, Less };

  /// A slot is an address under this tag. No size is that large, and as a double it is a NaN that nothing computes.
  static constexpr int64_t slot_tag = 0x7FF9;
  static constexpr int address_bits = 48;

  explicit Size(const SizeSlot& slot) : word_(slot_tag << address_bits | reinterpret_cast<intptr_t>(&slot)) {}

  constexpr bool is_slot() const { return word_ >> address_bits == slot_tag; }
  static bool are_plain(Size a, Size b) { return !a.is_slot() && !b.is_slot(); }
  const SizeSlot& slot() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the tag keeps a size in one word.
    return *reinterpret_cast<const SizeSlot*>(word_ - (slot_tag << address_bits));
  }

  [[noreturn]] static void refuse(int64_t value);
  int64_t pin() const;
  Size simplified() const;
  static Size record(Operation operation, Size a, Size b);
  static bool guard(Operation relation, Size a, Size b);
  static std::strong_ordering guard_order(Size a, Size b);

  int64_t word_ = 0;
};

// Where either answer is right and true is merely better, these spare a template the guards of a comparison.

/// Whether both are known to be equal in all calls. It leaves no guard.
inline bool is_same(Size a, Size b) { return a.identity() == b.identity(); }
/// Compares, but leaves a guard only if the answer is true.
inline bool assume_equal(Size a, Size b) { return a.hint() == b.hint() && a == b; }
inline bool assume_below(Size a, Size b) { return a.hint() < b.hint() && a < b; }

/// A pure function of integers. It may throw an `Error`, and a template then does not serve those sizes.
using SizeFunction = void (*)(std::span<const int64_t> arguments, std::span<int64_t> results);

/// Calls `function`. If an argument is variable, so are the results, and each instance of the template calls it again.
void compute_sizes(SizeFunction function, std::span<const Size> arguments, std::span<Size> results);

/// The `SizeFunction` for `Function`, which maps integers to an integer or to a `std::array` of them.
template <auto Function>
void size_function(std::span<const int64_t> arguments, std::span<int64_t> results) {
  const auto result = [&]<class Result, class... Integers>(Result (*)(Integers...)) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return Function(arguments[Index]...);
    }(std::index_sequence_for<Integers...>());
  }(Function);
  if constexpr (std::integral<decltype(result)>) {
    results[0] = result;
  } else {
    for (size_t i = 0; i < result.size(); ++i) results[i] = result[i];
  }
}

/// Calls `Function` through `compute_sizes`. It may branch and loop, and leaves no guards.
///
///     const auto [blocks, groups] = computed<divide_work>(rows, columns, threads);
template <auto Function, class... Arguments>
auto computed(const Arguments&... arguments) {
  using Result = decltype(Function((static_cast<void>(arguments), int64_t{})...));
  const std::array<Size, sizeof...(Arguments)> all{Size(arguments)...};
  if constexpr (std::integral<Result>) {
    Size result;
    compute_sizes(size_function<Function>, all, {&result, 1});
    return result;
  } else {
    std::array<Size, std::tuple_size_v<Result>> results;
    compute_sizes(size_function<Function>, all, results);
    return results;
  }
}

// A program calls these two so often that generated code knows them.
int64_t larger_integer(int64_t a, int64_t b);
int64_t floor_quotient(int64_t a, int64_t b);

/// The larger of two sizes. Unlike `std::max`, it leaves no guard, but the result is not known to be either.
Size larger(Size a, Size b);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

template <class A, class B>
  requires SizeOperands<A, B>
Size ceil_div(A a, B b) {
  return (a + b - 1) / b;
}
template <class A, class B>
  requires SizeOperands<A, B>
Size round_up(A a, B multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace relight

/// These let the standard algorithms mix sizes and integers.
template <std::integral T>
struct std::common_type<relight::Size, T> {
  using type = relight::Size;  // NOLINT(readability-identifier-naming)
};
template <std::integral T>
struct std::common_type<T, relight::Size> {
  using type = relight::Size;  // NOLINT(readability-identifier-naming)
};

/// Printing a size pins it.
template <>
struct fmt::formatter<relight::Size> : fmt::formatter<int64_t> {};
