#include "frontend/exported/weight_store.h"

#include <algorithm>

#include "frontend/files/file.h"
#include "ir/support/limits.h"

namespace relight::exported {

void WeightStore::add_payloads(const std::string& folder, std::string_view config) {
  for (auto& [path, payload] : read_payloads(config)) {
    payload.record.insert(0, folder);
    payloads_[path] = std::move(payload);
  }
}

void WeightStore::add_pickled(const std::string& record) {
  if (container_.size(record) == 0) return;
  const IValue dict = unpickle_record(record);
  for (const auto& [path, value] : dict.to_dict().entries()) {
    if (value.is_tensor()) pickled_[path.to_str()] = value.to_tensor();
  }
}

Tensor WeightStore::get(const std::string& path) {
  if (const auto found = pickled_.find(path); found != pickled_.end()) return found->second;
  const auto found = payloads_.find(path);
  if (found == payloads_.end()) fail(ErrorKind::File, "it lacks the weight '{}'", path);
  try {
    return read(path, found->second);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Model) throw;
    fail(ErrorKind::File, "the weight '{}' does not fit its record: {}", path, error.what());
  }
}

IValue WeightStore::unpickle_record(const std::string& record) const {
  const std::shared_ptr<Storage> bytes = container_.read_storage(record);
  return Container(Input(text_of(*bytes))).read_pickle("data");
}

Tensor WeightStore::read(const std::string& path, const Payload& payload) {
  if (payload.is_pickled) {
    try {
      return unpickle_record(payload.record).to_tensor();
    } catch (const Error& error) {
      fail(ErrorKind::Unsupported,
           "the weight '{}' is of a tensor subclass, whose code is not in the archive ({}); call run_decompositions() "
           "on the program before saving it, which replaces such weights by plain tensors",
           path, error.message());
    }
  }
  if (container_.size(payload.record) == 0) return zeros(payload);
  std::shared_ptr<Storage>& storage = storages_[payload.record];
  if (!storage) storage = Storage::stowable(container_.read_storage(payload.record));
  return {storage, payload.dtype, payload.geometry};
}

Tensor WeightStore::zeros(const Payload& payload) {
  const int64_t bytes = Tensor::meta(payload.dtype, payload.geometry.sizes).storage()->bytes();
  check_limit(&Limits::inflated_bytes, bytes, "the size of a weight without elements");
  check_limit(&Limits::inflated_bytes, zero_bytes_ += bytes, "the size of its weights without elements");
  Tensor tensor = Tensor::empty(payload.dtype, payload.geometry.sizes);
  if (bytes > 0) std::fill_n(tensor.bytes(), bytes, std::byte{0});
  return tensor;
}

}  // namespace relight::exported
