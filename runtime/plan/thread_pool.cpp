#include "runtime/plan/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>

#include "ir/support/os.h"

namespace relight {
namespace {

constexpr int most_threads = 256;
constexpr size_t cache_line = 64;
/// Long enough to bridge the gap between two calls from a busy caller.
constexpr std::chrono::microseconds spin_time{500};
constexpr int spins_per_check = 256;

/// One round of a busy wait. Now and then it offers the processor to others: a worker that shares one with a busy
/// thread then loses it while it is idle, and not in the middle of a task for which the caller would have to wait.
void spin(int round) {
  if (round % spins_per_check == 0) std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // It waits about as long, whereas `yield` does nothing on a core that has one thread.
#endif
}

}  // namespace

class Workers::Pool {
 public:
  /// Returns null if it is in use.
  static Pool* acquire() {
    // Pools are never freed: their threads run until the process ends, and in a forked child they are gone.
    static Pool* shared = [] {
      pthread_atfork(nullptr, nullptr, [] { shared = new Pool; });
      return new Pool;
    }();
    return shared->is_taken_.exchange(true, std::memory_order_acquire) ? nullptr : shared;
  }

  void release() { is_taken_.store(false, std::memory_order_release); }

  void run(int threads, int64_t count, int64_t grain, const void* context, Function function) {
    if (started_ < threads) start(threads);
    note_caller_processor();
    const std::span shares = std::span(shares_).first(threads);
    for (int i = 0; i < threads; ++i) {
      shares[i].job = {function, context, grain, threads, count > grain * threads};
      shares[i].next.store(count * i / threads, std::memory_order_relaxed);
      shares[i].end = count * (i + 1) / threads;
    }
    for (Share& share : shares.subspan(1)) share.state.store(State::Posted, std::memory_order_release);
    if (sleepers_.load(std::memory_order_relaxed) > 0) wake(threads);
    work(0, true);
    for (Share& share : shares.subspan(1)) {
      // A worker that has not joined by now never will, so a sleeping or descheduled one delays nothing.
      if (share.claim(State::Idle)) continue;
      for (int spins = 1; share.state.load(std::memory_order_acquire) != State::Idle; ++spins) spin(spins);
    }
  }

 private:
  enum class State : uint8_t { Idle, Posted, Working };
  struct Job {
    Function function;
    const void* context;
    int64_t grain;
    int threads;
    bool has_spare_work;  ///< Whether some share is more than one grain.
  };
  /// All that a worker needs lies in one cache line, since each line takes up to 300 ns to reach another core.
  /// Processors fetch lines in pairs.
  struct alignas(2 * cache_line) Share {
    bool is_posted() const { return state.load(std::memory_order_relaxed) == State::Posted; }
    bool claim(State becomes) {
      State posted = State::Posted;
      return is_posted() && state.compare_exchange_strong(posted, becomes, std::memory_order_acquire);
    }

    std::atomic<State> state;
    std::atomic<int64_t> next;
    int64_t end;
    Job job;
  };

  /// Where a worker sleeps. Each has its own, so that a job for few threads does not wake the rest.
  struct Bed {
    std::atomic<bool> is_taken;
    std::condition_variable alarm;
  };

  void start(int threads) {
    const int processors = os::available_processors();
    try {
      for (; started_ < threads; ++started_) std::thread(&Pool::serve, this, started_, started_ < processors).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): those that run take over the others' shares.
    }
  }

  /// Wakes those that a job for `threads` needs. One that is just falling asleep misses only this job.
  void wake(int threads) {
    for (int thread = 1; thread < threads; ++thread) {
      Bed& bed = beds_[thread];
      if (!bed.is_taken.load(std::memory_order_relaxed)) continue;
      {
        const std::scoped_lock lock(mutex_);
        bed.is_taken = false;
      }
      bed.alarm.notify_one();
    }
  }

  void note_caller_processor() {
    const int processor = os::current_processor();
    if (caller_processor_.load(std::memory_order_relaxed) != processor)
      caller_processor_.store(processor, std::memory_order_relaxed);
  }

  /// When no processor is idle, Linux tends to wake a thread on that of its waker, and it counts a thread that merely
  /// spins, as those of OpenMP do, as a full load. A worker would then stay beside the caller, where it is of no use.
  void avoid_caller() const {
    const int processor = os::current_processor();
    if (processor >= 0 && processor == caller_processor_.load(std::memory_order_relaxed)) os::leave_processor();
  }

  void work(int thread, bool helps_others) {
    const Job job = shares_[thread].job;
    for (int turn = 0; turn < (helps_others ? job.threads : 1); ++turn) {
      Share& share = shares_[(thread + turn) % job.threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t begin = share.next.fetch_add(job.grain, std::memory_order_relaxed);
        if (begin < share.end) job.function(job.context, begin, std::min(begin + job.grain, share.end), thread);
      }
    }
  }

  /// It may also return once a job has come and gone.
  void await_job(int thread, bool has_own_processor) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    for (int spins = 1; !shares_[thread].is_posted(); ++spins) {
      spin(spins);
      if (spins % spins_per_check != 0) continue;
      const bool is_tired = std::chrono::steady_clock::now() > deadline;
      if (is_tired) sleep(thread);
      if (has_own_processor) avoid_caller();
      if (is_tired) return;
    }
  }

  void sleep(int thread) {
    Bed& bed = beds_[thread];
    std::unique_lock lock(mutex_);
    ++sleepers_;
    bed.is_taken = true;
    if (!shares_[thread].is_posted()) bed.alarm.wait(lock);
    bed.is_taken = false;
    --sleepers_;
  }

  [[noreturn]] void serve(int thread, bool has_own_processor) {
    Share& share = shares_[thread];
    while (true) {
      await_job(thread, has_own_processor);
      if (!share.claim(State::Working)) continue;
      work(thread, share.job.has_spare_work);
      share.state.store(State::Idle, std::memory_order_release);
    }
  }

  alignas(cache_line) std::atomic<bool> is_taken_ = false;
  std::atomic<int> sleepers_ = 0;
  int started_ = 1;
  std::mutex mutex_;
  alignas(cache_line) std::atomic<int> caller_processor_ = -1;
  std::array<Share, most_threads> shares_{};
  std::array<Bed, most_threads> beds_{};
};

Workers::Workers(int threads) : threads_(std::min(threads, most_threads)) {}

Workers::~Workers() {
  if (pool_) pool_->release();
}

void Workers::run(int64_t count, int64_t grain, const void* context, Function function) {
  const auto threads = static_cast<int>(std::min<int64_t>(threads_, count));
  if (threads > 1 && !pool_) pool_ = Pool::acquire();
  if (threads > 1 && pool_) {
    pool_->run(threads, count, grain, context, function);
  } else if (count > 0) {
    function(context, 0, count, 0);
  }
}

}  // namespace relight
