#include "frontend/pickle/container.h"

#include "frontend/files/file.h"
#include "frontend/files/file_kinds.h"

namespace relight {
namespace {

const Input& unless_other_format(const Input& input) {
  refuse_other_formats(input.head());
  return input;
}

}  // namespace

Container::Container(const Input& input) : zip_(unless_other_format(input)) {
  constexpr std::string_view marker = "data.pkl";
  std::optional<std::string> shortest;
  for (const std::string& name : zip_.names()) {
    const bool is_marker = name == marker || name.ends_with("/" + std::string(marker));
    if (is_marker && (!shortest || name.size() < shortest->size())) shortest = name;
  }
  if (!shortest) refuse_other_zip(zip_.names());
  root_ = shortest->substr(0, shortest->size() - marker.size());
  if (has("byteorder") && read("byteorder") == "big") fail(ErrorKind::File, "big-endian archives are not supported");
}

std::vector<std::string> Container::names() const {
  std::vector<std::string> names;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(root_)) names.push_back(name.substr(root_.size()));
  }
  return names;
}

std::string Container::read(const std::string& name) const { return std::string(text_of(*zip_.read(root_ + name))); }

std::map<std::string, std::string> Container::read_folder(const std::string& folder) const {
  std::map<std::string, std::string> members;
  for (const std::string& name : names()) {
    if (name.starts_with(folder)) members[name.substr(folder.size())] = read(name);
  }
  return members;
}

IValue Container::read_pickle(const std::string& name, PickleContext context) const {
  context.record = [&](const std::string& key) {
    return Storage::stowable(zip_.read(fmt::format("{}{}/{}", root_, name, key)));
  };
  return unpickle(text_of(*zip_.read(root_ + name + ".pkl")), context);
}

}  // namespace relight
