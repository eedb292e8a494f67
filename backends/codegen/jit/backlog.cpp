#include "backends/codegen/jit/backlog.h"

#include <llvm/ADT/ScopeExit.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>

#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

/// Whether `exit` waits for the running jobs before it destroys the statics that have been made so far.
std::atomic<bool> is_exit_guarded = false;
std::atomic<int> awaiting_threads = 0;

struct Job {
  const Backlog* owner;
  std::function<void()> work;
  Clock::time_point due;
};

/// The jobs of all backlogs.
class Queue {
 public:
  /// It is never freed, since backlogs may outlive other statics.
  static Queue& shared() {
    static auto* const queue = new Queue;
    return *queue;
  }

  void add(double urgency, Job job) {
    std::call_once(are_handlers_installed_, install_handlers);
    Lock lock(mutex_);
    if (is_closed_) return;
    waiting_.emplace(urgency, std::move(job));
    changed_.notify_all();
    if (!has_thread_) start_thread(lock);
  }

  void withdraw(const Backlog& owner) {
    Lock lock(mutex_);
    std::erase_if(waiting_, [&](const auto& entry) { return entry.second.owner == &owner; });
    changed_.notify_all();
    changed_.wait(lock, [&] { return !running_.contains(&owner); });
  }

  void finish(int threads) {
    Lock lock(mutex_);
    const int64_t helpers = std::min<int64_t>(threads, std::ssize(waiting_));
    lock.unlock();
    Workers(threads).run(helpers, 1, [&](int64_t /*begin*/, int64_t /*end*/, int /*thread*/) {
      Lock own(mutex_);
      do_all(own);
    });
    lock.lock();
    await_rest(lock);
  }

 private:
  static void install_handlers() {
    const auto unlock = [] { shared().mutex_.unlock(); };
    pthread_atfork([] { shared().finish_and_lock(); }, unlock, unlock);
    std::atexit([] { shared().close(); });
    is_exit_guarded = true;
  }

  void start_thread(Lock& lock) {
    const auto serve = [this] {
      Lock own(mutex_);
      while (!waiting_.empty()) {
        const Clock::time_point due = waiting_.begin()->second.due;
        if (Clock::now() < due) {
          changed_.wait_until(own, due);
        } else {
          do_next(own);
        }
      }
      has_thread_ = false;
      changed_.notify_all();
    };
    try {
      std::thread(serve).detach();
      has_thread_ = true;
    } catch (const std::system_error&) {
      do_all(lock);
    }
  }

  void do_next(Lock& lock) {
    const Job job = std::move(waiting_.extract(waiting_.begin()).mapped());
    const auto entry = running_.insert(job.owner);
    lock.unlock();
    try {
      job.work();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody waits for its outcome.
    }
    lock.lock();
    running_.erase(entry);
    changed_.notify_all();
  }

  /// It does not wait for jobs to be due.
  void do_all(Lock& lock) {
    while (!waiting_.empty()) do_next(lock);
  }

  void await_rest(Lock& lock) {
    changed_.wait(lock, [&] { return !has_thread_ && running_.empty(); });
  }

  void finish_and_lock() {
    Lock lock(mutex_);
    do_all(lock);
    await_rest(lock);
    lock.release();
  }

  void close() {
    Lock lock(mutex_);
    is_closed_ = true;
    waiting_.clear();
    changed_.notify_all();
    await_rest(lock);
  }

  std::once_flag are_handlers_installed_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<double, Job, std::greater<>> waiting_;
  std::multiset<const Backlog*> running_;
  bool has_thread_ = false;
  bool is_closed_ = false;
};

}  // namespace

Backlog::~Backlog() { Queue::shared().withdraw(*this); }

void Backlog::add(double urgency, std::function<void()> job, std::chrono::milliseconds delay) const {
  Queue::shared().add(urgency, {this, std::move(job), Clock::now() + delay});
}

void Backlog::finish_after(const std::function<void()>& action, int threads) {
  {
    ++awaiting_threads;
    const llvm::scope_exit leave([] { --awaiting_threads; });
    action();
  }
  Queue::shared().finish(threads);
}

bool Backlog::is_awaited() { return awaiting_threads > 0; }

}  // namespace relight

// `exit` destroys statics in the reverse order of their making, and LLVM makes some on their first use. One that is
// younger than the queue's handler would be destroyed under a running job, so it is never destroyed. The linker's
// `--wrap` brings the registrations of this library here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker chooses these names.
extern "C" int __real___cxa_atexit(void (*destroy)(void*), void* object, void* library);

extern "C" int __wrap___cxa_atexit(void (*destroy)(void*), void* object, void* library) {
  return relight::is_exit_guarded ? 0 : __real___cxa_atexit(destroy, object, library);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
