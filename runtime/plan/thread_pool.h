#pragma once

#include <cstdint>
#include <type_traits>

namespace relight {

/// The process's worker threads, borrowed for a run of parallel loops.
///
/// If another caller has them, this one works alone rather than wait. Workers start on first use, and again
/// after a `fork`. They spin briefly between loops, and then sleep.
class Workers {
 public:
  /// `threads` counts the calling thread.
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// Calls `body(begin, end, thread)` on ranges of at most `grain` tasks that cover `[0, count)`. `body` must not
  /// throw.
  ///
  /// Each thread starts on its own contiguous share, the same in every call, so that it finds its data in its
  /// cache. It then helps with what the others have left.
  template <class Body>
  void run(int64_t count, int64_t grain, const Body& body) {
    run(count, grain, &body, [](const void* context, int64_t begin, int64_t end, int thread) {
      (*static_cast<const Body*>(context))(begin, end, thread);
    });
  }

 private:
  class Pool;
  using Function = void (*)(const void* context, int64_t begin, int64_t end, int thread);

  void run(int64_t count, int64_t grain, const void* context, Function function);

  int threads_;
  Pool* pool_ = nullptr;
};

}  // namespace relight
