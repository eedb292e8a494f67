#include "frontend/model_file.h"

#include "frontend/exported/exported_archive.h"

namespace relight {

Archive read_model_file(const Input& input, const SchemaTable& schemas, const MethodRunner& run) {
  const Container container(input);
  Archive archive =
      container.has("data.pkl") ? read_archive(container, schemas, run) : read_exported_archive(container, schemas);
  for_each_attribute(archive.module.self, [](const std::string& path, const Object& owner, size_t slot) {
    if (owner.slots[slot].is_tensor()) owner.slots[slot].to_tensor().storage()->label = path;
  });
  return archive;
}

}  // namespace relight
