#pragma once

#include <functional>
#include <memory>

#include "api/triton/server.h"

/// Going between the server's failures and exceptions.
namespace relight::triton {

struct DeleteFailure {
  void operator()(Failure* failure) const { TRITONSERVER_ErrorDelete(failure); }
};
using OwnedFailure = std::unique_ptr<Failure, DeleteFailure>;

/// Throws what a call of the server has returned, unless that is success.
void succeed(Failure* failure);
/// Writes it to the server's log instead, where nobody else could be told.
void log_if_failed(Failure* failure);
/// What `action` throws, or null.
OwnedFailure attempt(const std::function<void()>& action);

}  // namespace relight::triton
