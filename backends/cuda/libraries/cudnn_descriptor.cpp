#include "backends/cuda/libraries/cudnn_descriptor.h"

#include <algorithm>

namespace relight::cuda {
namespace {

std::vector<Handle> handles_of(std::span<const CudnnDescriptor> descriptors) {
  std::vector<Handle> handles;
  for (const CudnnDescriptor& descriptor : descriptors) handles.push_back(descriptor.handle());
  return handles;
}

void require(const auto& function, int status) {
  if (Cudnn::is_refusal(status)) throw CudnnDescriptor::Refusal();
  function.require(status);
}

/// Returns how many of the `most` values it has written.
int64_t read(Handle descriptor, Cudnn::Attribute attribute, Cudnn::Type type, int64_t most, void* values) {
  const Cudnn& cudnn = Cudnn::get();
  int64_t count = 0;
  require(cudnn.read, cudnn.read.status(descriptor, attribute, type, most, &count, values));
  return values ? std::min(count, most) : count;
}

}  // namespace

CudnnDescriptor::CudnnDescriptor(Cudnn::Kind kind) {
  const Cudnn& cudnn = Cudnn::get();
  Handle created = nullptr;
  cudnn.create_descriptor(kind, &created);
  handle_.reset(created, [&cudnn](Handle spent) { cudnn.destroy_descriptor.status(spent); });
}

CudnnDescriptor& CudnnDescriptor::set(Attribute attribute, std::span<const CudnnDescriptor> parts) {
  needed_.insert(needed_.end(), parts.begin(), parts.end());
  return set(attribute, Type::Descriptor, handles_of(parts).data(), parts.size());
}

CudnnDescriptor& CudnnDescriptor::finalize() {
  const Cudnn& cudnn = Cudnn::get();
  require(cudnn.finalize, cudnn.finalize.status(handle()));
  return *this;
}

int64_t CudnnDescriptor::count(Attribute attribute, Type type) const {
  return read(handle(), attribute, type, 0, nullptr);
}

int64_t CudnnDescriptor::integer(Attribute attribute) const {
  int64_t value = 0;
  read(handle(), attribute, Type::Integer, 1, &value);
  return value;
}

std::vector<Cudnn::Note> CudnnDescriptor::notes(Attribute attribute) const {
  std::vector<Cudnn::Note> all(count(attribute, Type::Note));
  if (!all.empty()) all.resize(read(handle(), attribute, Type::Note, std::ssize(all), all.data()));
  return all;
}

std::vector<CudnnDescriptor> CudnnDescriptor::parts(Attribute attribute, Cudnn::Kind kind, int64_t most) const {
  std::vector<CudnnDescriptor> all;
  if (most == 0) return all;
  while (std::ssize(all) < most) all.emplace_back(kind);
  const int64_t found = read(handle(), attribute, Type::Descriptor, most, static_cast<void*>(handles_of(all).data()));
  all.erase(all.begin() + found, all.end());
  for (CudnnDescriptor& part : all) part.needed_.push_back(*this);
  return all;
}

}  // namespace relight::cuda
