#pragma once

/// Where the operating system runs a thread. linux.cpp defines all of it.
namespace relight::os {

/// The number of the processor that runs this thread now, or -1 if the system does not tell.
int current_processor();

/// Moves this thread to another of the processors that it may use, if it has one. The system may move it back later.
void leave_processor();

}  // namespace relight::os
