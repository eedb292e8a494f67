#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace relight {

/// The processor's and the kernel's event counters, in user mode and over all threads of the process.
class Counters {
 public:
  /// Throws an `ErrorKind::Usage` error for an unknown name. One that the system refuses is left out, with a note.
  explicit Counters(const std::vector<std::string>& names);
  Counters(const Counters&) = delete;
  Counters& operator=(const Counters&) = delete;
  ~Counters();

  /// The names of the counters that are counting.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& notes() const { return notes_; }
  /// The total so far of counter number `index`.
  int64_t read(size_t index) const;

 private:
  std::vector<std::string> names_;
  std::vector<std::string> notes_;
  std::vector<std::vector<int>> descriptors_;  ///< Each counter has a descriptor for each thread.
};

}  // namespace relight
