#include "runtime/plan/observer.h"

namespace relight {
namespace {

thread_local Observer* innermost = nullptr;

}  // namespace

Observer::Observer() : outer_(std::exchange(innermost, this)) {}

Observer::~Observer() {
  Observer** link = &innermost;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Observer* Observer::current() { return innermost; }

}  // namespace relight
