#include <mutex>

#include "api/triton/failures.h"
#include "api/triton/instance.h"

/// The functions that Triton looks for in a backend.
namespace relight::triton {
namespace {

Config config_of(ModelHandle* model) {
  MessageHandle* message = nullptr;
  succeed(TRITONBACKEND_ModelConfig(model, model_config_version, &message));
  const auto release = [](MessageHandle* owned) { log_if_failed(TRITONSERVER_MessageDelete(owned)); };
  const std::unique_ptr<MessageHandle, decltype(release)> owner(message);
  const char* text = nullptr;
  size_t length = 0;
  succeed(TRITONSERVER_MessageSerializeToJson(message, &text, &length));
  return Config::parse({text, length});
}

std::filesystem::path folder_of(ModelHandle* model) {
  int artifact_type = 0;
  const char* folder = nullptr;
  uint64_t version = 0;
  succeed(TRITONBACKEND_ModelRepository(model, &artifact_type, &folder));
  succeed(TRITONBACKEND_ModelVersion(model, &version));
  return std::filesystem::path(folder) / std::to_string(version);
}

Device device_of(InstanceHandle* instance) {
  InstanceKind kind{};
  int32_t index = 0;
  succeed(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  succeed(TRITONBACKEND_ModelInstanceDeviceId(instance, &index));
  return kind == InstanceKind::Gpu ? Device{DeviceType::CUDA, static_cast<int8_t>(index)} : Device();
}

/// One version of a model in the repository. Its file is loaded once for each device that has instances.
class ServedModel {
 public:
  explicit ServedModel(ModelHandle* handle) : config_(config_of(handle)), file_(folder_of(handle) / config_.file) {}

  std::unique_ptr<Instance> make_instance(InstanceHandle* handle) {
    Options options = config_.options;
    options.device = device_of(handle);
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const Model>& model = models_[to_string(options.device)];
    if (!model) model = Model::load(file_, options);
    return std::make_unique<Instance>(handle, config_, model);
  }

 private:
  Config config_;
  std::filesystem::path file_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Model>> models_;
};

template <class State, class Handle>
State* state_of(Handle* handle, Failure* (*get)(Handle*, void**)) {
  void* state = nullptr;
  succeed(get(handle, &state));
  return static_cast<State*>(state);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Failure* TRITONBACKEND_Initialize(BackendHandle* /*backend*/) {
  return attempt([] {
           uint32_t major = 0;
           uint32_t minor = 0;
           succeed(TRITONBACKEND_ApiVersion(&major, &minor));
           if (major != api_major_version)
             fail(ErrorKind::Unsupported, "Relight needs version {} of the API for backends, not {}.{}",
                  api_major_version, major, minor);
         })
      .release();
}

Failure* TRITONBACKEND_ModelInitialize(ModelHandle* model) {
  return attempt([&] { succeed(TRITONBACKEND_ModelSetState(model, new ServedModel(model))); }).release();
}

Failure* TRITONBACKEND_ModelFinalize(ModelHandle* model) {
  return attempt([&] { delete state_of<ServedModel>(model, TRITONBACKEND_ModelState); }).release();
}

Failure* TRITONBACKEND_ModelInstanceInitialize(InstanceHandle* instance) {
  return attempt([&] {
           ModelHandle* model = nullptr;
           succeed(TRITONBACKEND_ModelInstanceModel(instance, &model));
           auto* const served = state_of<ServedModel>(model, TRITONBACKEND_ModelState);
           succeed(TRITONBACKEND_ModelInstanceSetState(instance, served->make_instance(instance).release()));
         })
      .release();
}

Failure* TRITONBACKEND_ModelInstanceFinalize(InstanceHandle* instance) {
  return attempt([&] { delete state_of<Instance>(instance, TRITONBACKEND_ModelInstanceState); }).release();
}

Failure* TRITONBACKEND_ModelInstanceExecute(InstanceHandle* instance, RequestHandle** requests, uint32_t count) {
  return attempt([&] { state_of<Instance>(instance, TRITONBACKEND_ModelInstanceState)->execute({requests, count}); })
      .release();
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace relight::triton
