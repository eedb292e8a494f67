#pragma once

#include <cstdint>
#include <string_view>

namespace relight {

/// Bounds on what a file can make Relight do. The defaults lie far above what real models need.
struct Limits {
  /// How much a zip file's members may together exceed ten times its size.
  int64_t inflated_bytes = int64_t{2} << 30;
  /// The size of all the code that an archive's module refers to.
  int64_t source_bytes = int64_t{32} << 20;
  /// The number of values in one pickle, where a container counts each time that it is named.
  int64_t pickled_values = 16'000'000;
  /// The depth of brackets, blocks, types and values.
  int64_t nesting = 1000;
  /// The number of parts in one type, written out.
  int64_t type_parts = 100'000;
  /// The steps of all `__setstate__` methods together, besides one for each byte of the file.
  int64_t setup_steps = 10'000'000;
  int64_t call_depth = 200;
  /// The number of nodes in a model's methods, once their calls are inlined.
  int64_t inlined_nodes = 2'000'000;
  /// A loop whose copies would be more nodes stays a loop.
  int64_t unrolled_nodes = 1024;
  /// A loop that records more calls for a plan stays in the interpreter, and its body becomes a region.
  int64_t unrolled_calls = 2000;
  /// The size of the tensors that loading computes, besides `folded_per_weight` times the weights.
  int64_t folded_bytes = int64_t{1} << 30;
  static constexpr int64_t folded_per_weight = 8;

  /// Throws an `ErrorKind::Usage` error, which lists the limits, if `name` is none.
  void set(std::string_view name, int64_t value);

  /// Those of this thread's innermost `LimitScope`, or else the defaults.
  static const Limits& current();
};

using Limit = int64_t Limits::*;

/// Puts `limits`, which must outlive it, in force on this thread.
class LimitScope {
 public:
  explicit LimitScope(const Limits& limits);
  LimitScope(const LimitScope&) = delete;
  LimitScope& operator=(const LimitScope&) = delete;
  ~LimitScope();

 private:
  const Limits* outer_;
};

/// Throws an `Error` that says that `subject` passes `limit`, and how to raise that.
[[noreturn]] void fail_at_limit(Limit limit, std::string_view subject);

inline void check_limit(Limit limit, int64_t amount, std::string_view subject) {
  if (amount > Limits::current().*limit) fail_at_limit(limit, subject);
}

/// Throws an `Error` if this thread's stack is nearly used up.
void check_stack();

/// One level of a recursion whose depth a file decides. Throws past `Limits::nesting`, or at the end of the stack.
class Nested {
 public:
  Nested();
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested();
};

}  // namespace relight
