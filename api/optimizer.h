#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/session.h"
#include "ir/graph/named_graph.h"

namespace relight {

/// What `Optimizer::write` makes of a file, by its extension.
enum class OutputFormat : uint8_t { Text, Archive, GraphMl, Dot, Svg };

/// Throws an `ErrorKind::Usage` error for an extension that it does not know. A name without one is IR text.
OutputFormat output_format(const std::filesystem::path& path);

/// One run of one pass.
struct PassRun {
  std::string name;
  bool has_changed;
  int64_t nodes_before;  ///< The number of nodes in the graphs that passes work on.
  int64_t nodes_after;
  double seconds;
};

/// Runs passes on a model or on IR, and writes the result, as `relight opt` does.
///
///     Optimizer optimizer("model.pt", {.format = OutputFormat::Archive});
///     optimizer.run();
///     optimizer.write("optimized.pt");
class Optimizer {
 public:
  struct Settings {
    /// What will be written, which decides the default passes and methods.
    OutputFormat format = OutputFormat::Text;
    /// The method that matters most. Default: `forward`, or all if there is none.
    std::optional<std::string> method;
    /// The other methods to keep. Default: all for an archive, and else none.
    std::optional<std::vector<std::string>> other_methods;
    /// Level 0 has no default passes. Those of level 2 serve only a picture of its kernels; else 2 is as 1.
    Options options;
    /// If given, a picture shows the shapes and the kernels of a call with these.
    std::optional<Inputs> inputs;

    std::optional<std::vector<std::string>> passes;  ///< Instead of the default ones.
    bool verifies_each = false;
    std::optional<int64_t> most_passes;  ///< Later runs are skipped, for bisecting.
    std::function<void(const PassRun&)> after_each;
  };

  /// The name of every pass that `Settings::passes` accepts.
  static std::vector<std::string> pass_names();

  /// Reads an archive, IR text or GraphML. `-` is the standard input, for the last two.
  Optimizer(const std::filesystem::path& path, Settings settings);
  /// Works on `module`, which is that of `model` or a part or a later state of it.
  Optimizer(const Model& model, const Module& module, Settings settings);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  ~Optimizer();

  std::vector<PassRun> run();

  /// Those that passes work on, and then those of all that they call.
  std::vector<NamedGraph> graphs() const;
  /// Writes the result in the format of the settings. A failure leaves `path` as it was. Unless no pass ran, an archive
  /// loses the weights and submodules that the kept methods do not read.
  void write(const std::filesystem::path& path) const;

 private:
  struct Subject;

  void adopt(const Model& model, const Module& module);
  int64_t count_nodes() const;
  std::string picture() const;

  Settings settings_;
  std::unique_ptr<Subject> subject_;
};

/// Saves the submodule at `member`, or else the whole model, with its current state and all its methods. Above level 0
/// it is optimized first.
void save(const Session& session, const std::filesystem::path& path, const MemberPath& member = {});

}  // namespace relight
