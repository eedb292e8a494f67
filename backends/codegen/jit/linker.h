#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace relight {

/// Loads object files into this process, with ORC's JITLink. Their code is valid while it lives. Only one thread at a
/// time may use it.
///
/// Each file defines one function, `name`. It may call those that were added before it, and those of the C library.
class Linker {
 public:
  Linker();
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;
  ~Linker();

  /// Returns the function's address.
  void* add(const std::string& name, std::string_view object);
  /// The same, but the address is that of a jump to the function.
  void* add_replaceable(const std::string& name, std::string_view object);
  /// Makes that jump lead to another function of the same name. Threads that are in the old one finish there.
  void replace(const std::string& name, std::string_view object);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace relight
