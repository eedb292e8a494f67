#include "frontend/pickle/container.h"

#include "frontend/files/file.h"
#include "frontend/files/file_kinds.h"

namespace relight {
namespace {

const Input& unless_other_format(const Input& input) {
  refuse_other_formats(input.head());
  return input;
}

/// The outermost folder with a member by which one of PyTorch's formats is known.
std::string find_root(const std::vector<std::string>& members) {
  std::optional<std::string> root;
  for (const std::string& member : members) {
    const size_t length = member.rfind('/') + 1;
    const std::string_view name = std::string_view(member).substr(length);
    const bool is_marker = name == "data.pkl" || name == "archive_format" || name == "serialized_exported_program.json";
    if (is_marker && (!root || length < root->size())) root = member.substr(0, length);
  }
  if (!root) refuse_other_zip(members);
  return *root;
}

}  // namespace

Container::Container(const Input& input)
    : zip_(unless_other_format(input)), file_size_(input.size()), root_(find_root(zip_.names())) {
  if (has("byteorder") && read("byteorder") == "big") fail(ErrorKind::File, "big-endian archives are not supported");
}

std::vector<std::string> Container::names() const {
  std::vector<std::string> names;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(root_)) names.push_back(name.substr(root_.size()));
  }
  return names;
}

std::string Container::read(const std::string& name) const { return std::string(text_of(*read_storage(name))); }

std::map<std::string, std::string> Container::read_folder(const std::string& folder) const {
  std::map<std::string, std::string> members;
  for (const std::string& name : names()) {
    if (name.starts_with(folder)) members[name.substr(folder.size())] = read(name);
  }
  return members;
}

IValue Container::read_pickle(const std::string& name, PickleContext context) const {
  context.record = [&](const std::string& key) {
    return Storage::stowable(read_storage(fmt::format("{}/{}", name, key)));
  };
  return unpickle(text_of(*read_storage(name + ".pkl")), context);
}

}  // namespace relight
