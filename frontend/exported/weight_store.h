#pragma once

#include "frontend/exported/program.h"
#include "frontend/pickle/container.h"

namespace relight::exported {

/// The weights of one program, by their paths. Those that shared memory when they were saved do so again.
class WeightStore {
 public:
  /// `container` must outlive it.
  explicit WeightStore(const Container& container) : container_(container) {}

  /// Adds the weights that a config describes, whose records lie in `folder`. Each is read when it is asked for.
  void add_payloads(const std::string& folder, std::string_view config);
  /// Adds those in a record that `torch.save` wrote of a dict, as PyTorch did before 2.9.
  void add_pickled(const std::string& record);

  /// Throws an `Error` if there is none, or if it is of a tensor subclass.
  Tensor get(const std::string& path);

 private:
  IValue unpickle_record(const std::string& record) const;
  Tensor read(const std::string& path, const Payload& payload);
  Tensor zeros(const Payload& payload);

  const Container& container_;
  std::map<std::string, Payload> payloads_;
  std::map<std::string, Tensor> pickled_;
  std::map<std::string, std::shared_ptr<Storage>> storages_;
  int64_t zero_bytes_ = 0;
};

}  // namespace relight::exported
