#include "tools/cli/outputs.h"

#include <csignal>

#include "api/value_files.h"

namespace relight::cli {
namespace {

namespace fs = std::filesystem;

struct UsedFile {
  std::string_view role;
  fs::path path;
};

std::vector<UsedFile> files_read(const Settings& settings) {
  std::vector<UsedFile> files{{"the model", settings.model == "-" ? "/dev/stdin" : settings.model}};
  for (const std::string& plugin : settings.plugins) files.push_back({"the plug-in", plugin});
  for (const std::string& input : settings.inputs) {
    const size_t equals = input.find('=');
    std::error_code ignored;
    const bool has_name = equals != std::string::npos && !fs::exists(input, ignored);
    files.push_back({"the input", has_name ? input.substr(equals + 1) : input});
  }
  std::erase_if(files, [](const UsedFile& file) {
    std::error_code ignored;
    return !fs::is_regular_file(file.path, ignored);
  });
  return files;
}

/// Whether writing `output` would replace `other`, which need not exist yet. A terminal or a pipe is never replaced.
bool replaces(const fs::path& output, const fs::path& other) {
  std::error_code ignored;
  if (fs::exists(output, ignored))
    return fs::is_regular_file(output, ignored) && fs::equivalent(output, other, ignored);
  return output.filename() == other.filename() &&
         fs::equivalent(fs::absolute(output).parent_path(), fs::absolute(other).parent_path(), ignored);
}

void check_place(const fs::path& output) {
  std::error_code ignored;
  if (fs::is_directory(output, ignored)) fail(ErrorKind::File, "cannot write {}: it is a folder", output.string());
  if (output.has_parent_path() && !fs::is_directory(output.parent_path(), ignored))
    fail(ErrorKind::File, "cannot write {}: there is no folder {}", output.string(), output.parent_path().string());
}

void clean_up_and_end(int number) {
  remove_unfinished_file();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void check_outputs(const Settings& settings, const std::vector<fs::path>& outputs) {
  std::vector<UsedFile> used = files_read(settings);
  for (const fs::path& output : outputs) {
    if (output.empty()) continue;
    check_place(output);
    for (const auto& [role, path] : used) {
      if (replaces(output, path))
        fail(ErrorKind::Usage, "writing {} would replace {} {}; choose another name", output.string(), role,
             path.string());
    }
    used.push_back({"the other output", output});
  }
}

void clean_up_on_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ}) {
    if (std::signal(number, clean_up_and_end) == SIG_IGN) std::signal(number, SIG_IGN);  // As under nohup.
  }
}

}  // namespace relight::cli
