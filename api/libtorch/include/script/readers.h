#pragma once

#include <istream>

#include "../tensors/tensor.h"

namespace relight {
class Container;
}  // namespace relight

namespace caffe2 {
inline namespace on_relight {
namespace serialize {

/// The bytes of an archive, wherever the program keeps them. They are all read at once.
struct ReadAdapterInterface {
  virtual ~ReadAdapterInterface() = default;
  virtual size_t size() const = 0;
  /// Returns how many bytes it has read.
  virtual size_t read(uint64_t position, void* target, size_t count, const char* purpose = "") const = 0;
};

class IStreamAdapter : public ReadAdapterInterface {
 public:
  explicit IStreamAdapter(std::istream* in) : in_(in) {}

  size_t size() const override {
    return static_cast<size_t>(std::max<std::streamoff>(in_->seekg(0, std::ios::end).tellg(), 0));
  }
  size_t read(uint64_t position, void* target, size_t count, const char* /*purpose*/ = "") const override {
    in_->seekg(static_cast<std::streamoff>(position));
    return static_cast<size_t>(in_->read(static_cast<char*>(target), static_cast<std::streamsize>(count)).gcount());
  }

 private:
  std::istream* in_;
};

/// Reads the members of an archive, such as `extra/NAME`, without loading its model.
class PyTorchStreamReader {
 public:
  explicit PyTorchStreamReader(const std::string& path);
  explicit PyTorchStreamReader(std::istream* in);
  explicit PyTorchStreamReader(const std::shared_ptr<ReadAdapterInterface>& source);

  bool hasRecord(const std::string& name) const;
  /// The bytes of the member, and their number.
  std::tuple<c10::DataPtr, size_t> getRecord(const std::string& name) const;
  std::vector<std::string> getAllRecords() const;

 private:
  std::shared_ptr<const std::string> bytes_;  ///< It is null for a file.
  std::shared_ptr<const relight::Container> container_;
};

}  // namespace serialize
}  // namespace on_relight
}  // namespace caffe2
