#pragma once

#include <cstddef>
#include <cstdint>

/// The part of `tritonbackend.h` and `tritonserver.h` that Relight uses. The server that loads the backend defines it.
namespace relight::triton {

constexpr uint32_t api_major_version = 1;
constexpr uint32_t model_config_version = 1;
constexpr uint32_t release_all = 1;
constexpr uint32_t final_response = 1;

enum class DataType : int {
  Invalid,
  Bool,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Fp16,
  Fp32,
  Fp64,
  Bytes,
  Bf16
};
enum class Memory : int { Cpu, PinnedCpu, Gpu };
enum class InstanceKind : int { Auto, Cpu, Gpu, Model };
enum class ErrorCode : int { Unknown, Internal, NotFound, InvalidArgument, Unavailable, Unsupported };
enum class LogLevel : int { Info, Warning, Error };

// The server's objects. A null `Failure` means success.
struct BackendHandle;
struct Failure;
struct InputHandle;
struct InstanceHandle;
struct MessageHandle;
struct ModelHandle;
struct OutputHandle;
struct RequestHandle;
struct ResponseHandle;
struct StateHandle;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Failure* TRITONSERVER_ErrorNew(ErrorCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(Failure* failure);
void TRITONSERVER_ErrorDelete(Failure* failure);
Failure* TRITONSERVER_LogMessage(LogLevel level, const char* file, int line, const char* message);
Failure* TRITONSERVER_MessageSerializeToJson(MessageHandle* message, const char** text, size_t* length);
Failure* TRITONSERVER_MessageDelete(MessageHandle* message);
Failure* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);

Failure* TRITONBACKEND_ModelConfig(ModelHandle* model, uint32_t config_version, MessageHandle** config);
Failure* TRITONBACKEND_ModelRepository(ModelHandle* model, int* artifact_type, const char** folder);
Failure* TRITONBACKEND_ModelVersion(ModelHandle* model, uint64_t* version);
Failure* TRITONBACKEND_ModelState(ModelHandle* model, void** state);
Failure* TRITONBACKEND_ModelSetState(ModelHandle* model, void* state);

Failure* TRITONBACKEND_ModelInstanceModel(InstanceHandle* instance, ModelHandle** model);
Failure* TRITONBACKEND_ModelInstanceKind(InstanceHandle* instance, InstanceKind* kind);
Failure* TRITONBACKEND_ModelInstanceDeviceId(InstanceHandle* instance, int32_t* device);
Failure* TRITONBACKEND_ModelInstanceState(InstanceHandle* instance, void** state);
Failure* TRITONBACKEND_ModelInstanceSetState(InstanceHandle* instance, void* state);
Failure* TRITONBACKEND_ModelInstanceReportStatistics(InstanceHandle* instance, RequestHandle* request, bool succeeded,
                                                     uint64_t start, uint64_t compute_start, uint64_t compute_end,
                                                     uint64_t end);
Failure* TRITONBACKEND_ModelInstanceReportBatchStatistics(InstanceHandle* instance, uint64_t batch_size, uint64_t start,
                                                          uint64_t compute_start, uint64_t compute_end, uint64_t end);

Failure* TRITONBACKEND_RequestInputCount(RequestHandle* request, uint32_t* count);
Failure* TRITONBACKEND_RequestInputByIndex(RequestHandle* request, uint32_t index, InputHandle** input);
Failure* TRITONBACKEND_RequestOutputCount(RequestHandle* request, uint32_t* count);
Failure* TRITONBACKEND_RequestOutputName(RequestHandle* request, uint32_t index, const char** name);
Failure* TRITONBACKEND_RequestRelease(RequestHandle* request, uint32_t flags);
Failure* TRITONBACKEND_InputProperties(InputHandle* input, const char** name, DataType* type, const int64_t** shape,
                                       uint32_t* rank, uint64_t* bytes, uint32_t* buffer_count);
Failure* TRITONBACKEND_InputBuffer(InputHandle* input, uint32_t index, const void** buffer, uint64_t* bytes,
                                   Memory* memory, int64_t* device);

Failure* TRITONBACKEND_ResponseNew(ResponseHandle** response, RequestHandle* request);
Failure* TRITONBACKEND_ResponseOutput(ResponseHandle* response, OutputHandle** output, const char* name, DataType type,
                                      const int64_t* shape, uint32_t rank);
Failure* TRITONBACKEND_OutputBuffer(OutputHandle* output, void** buffer, uint64_t bytes, Memory* memory,
                                    int64_t* device);
Failure* TRITONBACKEND_ResponseSend(ResponseHandle* response, uint32_t flags, Failure* failure);
Failure* TRITONBACKEND_StateNew(StateHandle** state, RequestHandle* request, const char* name, DataType type,
                                const int64_t* shape, uint32_t rank);
Failure* TRITONBACKEND_StateBuffer(StateHandle* state, void** buffer, uint64_t bytes, Memory* memory, int64_t* device);
Failure* TRITONBACKEND_StateUpdate(StateHandle* state);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace relight::triton
