#include "api/triton/failures.h"

#include "ir/support/error.h"

namespace relight::triton {
namespace {

ErrorCode code_for(ErrorKind kind) {
  if (kind == ErrorKind::Usage) return ErrorCode::InvalidArgument;
  return kind == ErrorKind::Unsupported ? ErrorCode::Unsupported : ErrorCode::Internal;
}

}  // namespace

void succeed(Failure* failure) {
  if (const OwnedFailure owned{failure}) fail("{}", TRITONSERVER_ErrorMessage(failure));
}

void log_if_failed(Failure* failure) {
  if (const OwnedFailure owned{failure})
    const OwnedFailure ignored{
        TRITONSERVER_LogMessage(LogLevel::Error, "relight", 0, TRITONSERVER_ErrorMessage(failure))};
}

OwnedFailure attempt(const std::function<void()>& action) {
  try {
    action();
    return nullptr;
  } catch (const Error& error) {
    return OwnedFailure(TRITONSERVER_ErrorNew(code_for(error.kind()), error.what()));
  } catch (const std::exception& error) {
    return OwnedFailure(TRITONSERVER_ErrorNew(ErrorCode::Internal, error.what()));
  }
}

}  // namespace relight::triton
