#include "frontend/script/writing/archive_writer.h"

#include "frontend/files/file.h"
#include "frontend/files/zip.h"
#include "frontend/pickle/pickler.h"
#include "frontend/script/upgraders.h"
#include "frontend/script/writing/source_printer.h"

namespace relight {
namespace {

IValue as_dict(const std::map<std::string, std::vector<IValue>>& traced_inputs) {
  const TypePtr& any = Type::of(TypeKind::Any);
  const auto dict = std::make_shared<Dict>(Type::of(TypeKind::String), Type::list(any));
  for (const auto& [method, arguments] : traced_inputs) dict->set(method, IValue::list(any, arguments));
  return dict;
}

ZipMembers members_of(const Archive& archive, const Reach* reach) {
  const std::string folder = "archive/";  // Not the file's name, as in PyTorch, on which the bytes would then depend.
  ZipMembers members;
  const auto add = [&](const std::string& name, std::string_view text) {
    members.emplace_back(folder + name, copy_bytes(text));
  };
  SourcePrinter printer(archive.module, reach);
  const auto add_pickle = [&](const std::string& name, const IValue& value, bool keeps_requires_grad) {
    const Pickle pickled =
        pickle(value, {[&](const TypePtr& type) { return printer.spelling().type(type); },
                       [&](const ClassType& owner, const std::string& attribute) {
                         return printer.keeps_attribute(owner, attribute);
                       },
                       keeps_requires_grad, [&](const Object& object) { return printer.state_of(object); }});
    add(name + ".pkl", pickled.bytes);
    for (size_t key = 0; key < pickled.records.size(); ++key)
      members.emplace_back(fmt::format("{}{}/{}", folder, name, key), pickled.records[key]);
  };

  add_pickle("data", archive.module.self, true);
  if (!archive.traced_inputs.empty()) add_pickle("traced_inputs", as_dict(archive.traced_inputs), false);
  for (const auto& [name, text] : printer.print()) add(name, text);
  add_pickle("constants", IValue::tuple(printer.spelling().constants()), false);
  for (const auto& [name, contents] : archive.extra_files) add("extra/" + name, contents);
  add("byteorder", "little");
  add("version", fmt::format("{}\n", newest_format_version));
  return members;
}

}  // namespace

void write_archive(const std::filesystem::path& path, const Archive& archive, const Reach* reach,
                   const SchemaTable& schemas, const MethodRunner& run) {
  const ZipMembers members = members_of(archive, reach);
  replace_file(path, [&](const std::filesystem::path& target) {
    if (!write_zip(target, members)) return false;
    try {
      if (std::filesystem::is_regular_file(target)) read_archive(Container(Input::open(target)), schemas, run);
    } catch (const Error& error) {
      fail(ErrorKind::Unsupported, "cannot save {}, since it would not load again: {}", path.string(), error.what());
    }
    return true;
  });
}

}  // namespace relight
