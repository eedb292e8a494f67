#include "api/triton/request.h"

#include <algorithm>

namespace relight::triton {
namespace {

void require_host(Memory memory) {
  if (memory == Memory::Gpu) fail(ErrorKind::Unsupported, "inputs and outputs must lie in the host's memory");
}

std::pair<std::string, Array> read_input(InputHandle* input) {
  const char* name = nullptr;
  DataType type{};
  const int64_t* shape = nullptr;
  uint32_t rank = 0;
  uint32_t buffer_count = 0;
  succeed(TRITONBACKEND_InputProperties(input, &name, &type, &shape, &rank, nullptr, &buffer_count));
  try {
    std::vector<std::string_view> buffers;
    for (uint32_t i = 0; i < buffer_count; ++i) {
      const void* buffer = nullptr;
      uint64_t bytes = 0;
      Memory memory = Memory::Cpu;
      int64_t device = 0;
      succeed(TRITONBACKEND_InputBuffer(input, i, &buffer, &bytes, &memory, &device));
      require_host(memory);
      buffers.emplace_back(static_cast<const char*>(buffer), bytes);
    }
    return {name, Array::decode(type, {shape, shape + rank}, buffers)};
  } catch (Error& error) {
    error.add_subject(fmt::format("the input '{}'", name));
    throw;
  }
}

/// `allocate` gives the buffer of `place`, which is an output or a state.
template <class Place>
void fill(Place* place, Failure* (*allocate)(Place*, void**, uint64_t, Memory*, int64_t*), const Array& array) {
  std::string scratch;
  const std::string_view bytes = array.encode(scratch);
  void* buffer = nullptr;
  Memory memory = Memory::Cpu;
  int64_t device = 0;
  succeed(allocate(place, &buffer, bytes.size(), &memory, &device));
  require_host(memory);
  std::ranges::copy(bytes, static_cast<char*>(buffer));
}

void write_outputs(RequestHandle* request, ResponseHandle* response, const NamedArrays& outputs) {
  uint32_t count = 0;
  succeed(TRITONBACKEND_RequestOutputCount(request, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    succeed(TRITONBACKEND_RequestOutputName(request, i, &name));
    const Array& array = outputs.at(name);
    OutputHandle* output = nullptr;
    succeed(TRITONBACKEND_ResponseOutput(response, &output, name, array.type(), as_integers(array.shape).data(),
                                         array.shape.size()));
    fill(output, TRITONBACKEND_OutputBuffer, array);
  }
}

void update_states(RequestHandle* request, const Config& config, const NamedArrays& outputs) {
  std::vector<StateHandle*> states;
  for (const Config::Output& output : config.outputs) {
    if (!output.is_state) continue;
    const Array& array = outputs.at(output.name);
    succeed(TRITONBACKEND_StateNew(&states.emplace_back(), request, output.name.c_str(), array.type(),
                                   as_integers(array.shape).data(), array.shape.size()));
    fill(states.back(), TRITONBACKEND_StateBuffer, array);
  }
  for (StateHandle* state : states) succeed(TRITONBACKEND_StateUpdate(state));
}

}  // namespace

NamedArrays read_inputs(RequestHandle* request) {
  uint32_t count = 0;
  succeed(TRITONBACKEND_RequestInputCount(request, &count));
  NamedArrays inputs;
  for (uint32_t i = 0; i < count; ++i) {
    InputHandle* input = nullptr;
    succeed(TRITONBACKEND_RequestInputByIndex(request, i, &input));
    inputs.insert(read_input(input));
  }
  return inputs;
}

bool answer(RequestHandle* request, const Config& config, const NamedArrays& outputs, Failure* failure) {
  ResponseHandle* response = nullptr;
  log_if_failed(TRITONBACKEND_ResponseNew(&response, request));
  if (!response) return false;
  const OwnedFailure own = failure ? nullptr : attempt([&] {
    write_outputs(request, response, outputs);
    update_states(request, config, outputs);
  });
  log_if_failed(TRITONBACKEND_ResponseSend(response, final_response, failure ? failure : own.get()));
  return !failure && !own;
}

}  // namespace relight::triton
