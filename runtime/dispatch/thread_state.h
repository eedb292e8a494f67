#pragma once

#include "ir/dispatch_key.h"
#include "runtime/dispatch/modes.h"

namespace relight {

class Functionalizer;
class Observer;
class Tape;
class Tracer;
class Vmap;
struct GeneratorState;

/// What a thread's operator calls depend on besides their arguments.
///
/// It cannot be passed, since composites and plug-ins call operators as plain functions. It is one variable, since
/// every call reads some of it, and a shared library finds each thread-local variable through a function.
struct ThreadState {
  static ThreadState& current();

  Modes modes;
  DispatchKeySet included;
  DispatchKeySet excluded;

  // Each of these is set by the innermost object of its type, or is null.
  Functionalizer* functionalizer = nullptr;
  Tape* tape = nullptr;
  Tracer* tracer = nullptr;
  Vmap* vmap = nullptr;
  GeneratorState* generator = nullptr;
  Observer* observer = nullptr;
};

}  // namespace relight
