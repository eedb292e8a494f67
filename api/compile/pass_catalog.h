#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/cpu/cpu_target.h"
#include "passes/pipeline.h"

namespace relight {

/// The passes of both pipelines by name, for the host. It must outlive the pipelines that it makes.
class PassCatalog {
 public:
  PassCatalog();

  std::vector<std::string> names() const;
  /// Throws an `ErrorKind::Usage` error for an unknown name, with the nearest one that it knows, and for a lowering
  /// pass if `unit` is no captured region.
  Pipeline pipeline_of(const std::vector<std::string>& names, const Unit& unit) const;

 private:
  struct Entry {
    Pass pass;
    bool needs_region;
  };

  void add(const Pipeline& pipeline, bool needs_region);

  Workspace workspace_{1};
  CpuTarget target_{Machine::preferred(), workspace_, CodeCache("")};
  std::map<std::string, Entry> entries_;
};

}  // namespace relight
