#include "runtime/plan/observer.h"

#include "runtime/dispatch/thread_state.h"

namespace relight {

Observer::Observer() : outer_(std::exchange(ThreadState::current().observer, this)) {}

Observer::~Observer() {
  Observer** link = &ThreadState::current().observer;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Observer* Observer::current() { return ThreadState::current().observer; }

}  // namespace relight
