#include "frontend/exported/exported_archive.h"

#include "frontend/exported/emitter.h"
#include "frontend/exported/module_builder.h"
#include "frontend/exported/weight_store.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

using namespace exported;

/// JSON counts for this much less than TorchScript against `Limits::source_bytes`, since it is far wordier.
constexpr int64_t json_bytes_per_source_byte = 4;

class ArchiveReader {
 public:
  ArchiveReader(const Container& container, const SchemaTable& schemas) : container_(container), builder_(schemas) {}

  /// Until PyTorch 2.7, an archive held one program and no folders.
  Archive read_flat() && {
    const Program program = read_program(read_json("serialized_exported_program.json"));
    WeightStore weights(container_);
    weights.add_pickled("serialized_state_dict.pt");
    weights.add_pickled("serialized_constants.pt");
    add("forward", program, "", weights);
    return finish("extra_files/");
  }

  Archive read_package() && {
    const std::vector<std::string> names = program_names();
    for (const std::string& name : names) {
      const Program program = read_program(read_json(fmt::format("models/{}.json", name)));
      WeightStore weights(container_);
      add_weights(weights, name, "weights");
      add_weights(weights, name, "constants");
      const std::string method = names.size() == 1 || name == "model" ? "forward" : as_identifier(name);
      add(method, program, names.size() == 1 ? "" : method + "_state", weights);
    }
    return finish("extra/");
  }

 private:
  std::vector<std::string> program_names() const {
    constexpr std::string_view folder = "models/";
    constexpr std::string_view extension = ".json";
    std::vector<std::string> names;
    bool has_machine_code = false;
    for (const std::string& record : container_.names()) {
      has_machine_code |= record.starts_with("data/aotinductor/");
      if (record.starts_with(folder) && record.ends_with(extension))
        names.push_back(record.substr(folder.size(), record.size() - folder.size() - extension.size()));
    }
    if (names.empty() && has_machine_code) {
      fail(ErrorKind::File,
           "it holds only code that AOTInductor compiled, and no graph; save the exported program with "
           "torch.export.save");
    }
    if (names.empty()) fail(ErrorKind::File, "it is a .pt2 archive without a program; save one with torch.export.save");
    return names;
  }

  std::string read_json(const std::string& record) {
    json_bytes_ += container_.size(record);
    check_limit(&Limits::source_bytes, json_bytes_ / json_bytes_per_source_byte, "a quarter of the size of its JSON");
    return container_.read(record);
  }

  void add_weights(WeightStore& weights, const std::string& program, std::string_view kind) {
    const std::string folder = fmt::format("data/{}/", kind);
    if (const std::string pickle = folder + program + ".pt"; container_.has(pickle)) {
      weights.add_pickled(pickle);
    } else {
      weights.add_payloads(folder, read_json(fmt::format("{}{}_{}_config.json", folder, program, kind)));
    }
  }

  void add(const std::string& method, const Program& program, const std::string& owner, WeightStore& weights) {
    builder_.add_method(method, program, owner, [&](const std::string& path) { return weights.get(path); });
  }

  Archive finish(const std::string& extra_folder) {
    builder_.archive.records = container_.names();
    builder_.archive.extra_files = container_.read_folder(extra_folder);
    return std::move(builder_.archive);
  }

  const Container& container_;
  ModuleBuilder builder_;
  int64_t json_bytes_ = 0;
};

}  // namespace

Archive read_exported_archive(const Container& container, const SchemaTable& schemas) {
  ArchiveReader reader(container, schemas);
  return container.has("archive_format") ? std::move(reader).read_package() : std::move(reader).read_flat();
}

}  // namespace relight
