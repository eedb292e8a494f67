#pragma once

#include <map>
#include <memory>
#include <string>

#include "frontend/files/zip.h"
#include "frontend/pickle/unpickler.h"

namespace relight {

/// PyTorch's zip container, as `torch.jit.save`, `torch.export.save` and `torch.save` write it: records under one
/// folder of any name. Names here are relative to that folder.
class Container {
 public:
  /// Throws an `ErrorKind::File` error that says what kind of file `input` is, if it is of another.
  explicit Container(const Input& input);

  int64_t file_size() const { return file_size_; }
  bool has(const std::string& name) const { return zip_.has(root_ + name); }
  /// The members' names are in the file's order.
  std::vector<std::string> names() const;
  /// The size of the member once it is inflated.
  int64_t size(const std::string& name) const { return zip_.size(root_ + name); }
  std::string read(const std::string& name) const;
  std::shared_ptr<Storage> read_storage(const std::string& name) const { return zip_.read(root_ + name); }
  /// The members under `folder`, which ends in a slash, by their names within it.
  std::map<std::string, std::string> read_folder(const std::string& folder) const;
  /// The value in `name.pkl`, whose tensor records lie under `name/`. Their storages are stowable.
  IValue read_pickle(const std::string& name, PickleContext context = {}) const;

 private:
  ZipReader zip_;
  int64_t file_size_;
  std::string root_;
};

}  // namespace relight
