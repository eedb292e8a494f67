#include "ir/support/limits.h"

#include <algorithm>
#include <array>

#include "ir/budget.h"
#include "ir/support/error.h"
#include "ir/support/thread_bounds.h"

namespace relight {
namespace {

struct NamedLimit {
  std::string_view name;
  Limit limit;
};

constexpr std::array<NamedLimit, 11> names{{
    {"inflated_bytes", &Limits::inflated_bytes},
    {"source_bytes", &Limits::source_bytes},
    {"pickled_values", &Limits::pickled_values},
    {"nesting", &Limits::nesting},
    {"type_parts", &Limits::type_parts},
    {"setup_steps", &Limits::setup_steps},
    {"call_depth", &Limits::call_depth},
    {"inlined_nodes", &Limits::inlined_nodes},
    {"unrolled_nodes", &Limits::unrolled_nodes},
    {"unrolled_calls", &Limits::unrolled_calls},
    {"folded_bytes", &Limits::folded_bytes},
}};
static_assert(sizeof(Limits) == names.size() * sizeof(int64_t));

/// As good as none, and small enough that a file's size can be added.
constexpr int64_t highest_value = int64_t{1} << 60;

}  // namespace

constinit thread_local ThreadBounds thread_bounds;

void Limits::set(std::string_view name, int64_t value) {
  const auto* const found = std::ranges::find(names, name, &NamedLimit::name);
  if (found == names.end()) {
    std::string known;
    for (const NamedLimit& each : names) known += fmt::format("\n  {}={}", each.name, this->*each.limit);
    fail(ErrorKind::Usage, "there is no limit '{}'; there are:{}", name, known);
  }
  if (value < 0) fail(ErrorKind::Usage, "the limit {} cannot be negative", name);
  this->*found->limit = std::min(value, highest_value);
}

const Limits& Limits::current() { return *thread_bounds.limits; }

LimitScope::LimitScope(const Limits& limits) : outer_(std::exchange(thread_bounds.limits, &limits)) {}

LimitScope::~LimitScope() { thread_bounds.limits = outer_; }

void fail_at_limit(Limit limit, std::string_view subject) {
  fail("{0} passes the limit {1}={2}; if you trust the file, raise it with --limit {1}=N, or with load's `limits`",
       subject, std::ranges::find(names, limit, &NamedLimit::limit)->name, thread_bounds.limits->*limit);
}

void check_stack() {
  constexpr size_t most_reserved_bytes = size_t{256}
                                         << 10;  // The end of the stack is kept for kernels and for throwing.
  if (!thread_bounds.stack) thread_bounds.stack = os::stack_of_this_thread();
  const auto [lowest, bytes] = *thread_bounds.stack;
  check(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest >= std::min(bytes / 4, most_reserved_bytes),
        "the nesting is too deep for this thread's stack");
}

Nested::Nested() {
  check_limit(&Limits::nesting, thread_bounds.nesting + 1, "the depth of nesting");
  check_stack();
  checkpoint();  // What is shared is walked again and again, so even a shallow walk can be endless.
  ++thread_bounds.nesting;
}

Nested::~Nested() { --thread_bounds.nesting; }

}  // namespace relight
