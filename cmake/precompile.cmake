# Parses the headers that nearly every file includes once a target, which about halves a build from nothing.
# It would hide a missing include, so only the presets for sanitizers and clang-tidy use it.
set(ir_headers <filesystem> <numeric> <set> <unordered_set> ir/graph/module.h)
set(runtime_headers ${ir_headers} runtime/dispatch/dispatcher.h runtime/dispatch/library.h)
foreach(layer ir frontend)
  target_precompile_headers(relight_${layer} PRIVATE ${ir_headers})
endforeach()
foreach(layer runtime passes backends api)
  target_precompile_headers(relight_${layer} PRIVATE ${runtime_headers})
endforeach()
foreach(layer runtime api)
  target_precompile_headers(${layer}_test PRIVATE ${runtime_headers} <gmock/gmock.h>)
endforeach()
