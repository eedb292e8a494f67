# Builds the folder that is shaped like libtorch, beside librelight.so, and installs it there too. See docs/libtorch.md.
set(libtorch_name relight-libtorch)
set(libtorch_prefix ${package_folder}/${libtorch_name})
set(libtorch_headers ${libtorch_prefix}/include/relight_torch)
set(libtorch_scratch ${PROJECT_BINARY_DIR}/libtorch)
file(MAKE_DIRECTORY ${libtorch_headers} ${libtorch_scratch}/fresh)

# The headers are links, as the sources of the Python package are. Each of libtorch's include paths leads to them all.
set(header_sources ${PROJECT_SOURCE_DIR}/api/libtorch/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${header_sources} ${header_sources}/*.h)
foreach(header ${headers})
  cmake_path(GET header PARENT_PATH folder)
  file(MAKE_DIRECTORY ${libtorch_headers}/${folder})
  file(CREATE_LINK ${header_sources}/${header} ${libtorch_headers}/${header} SYMBOLIC)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS api/libtorch/include_paths.txt)
file(STRINGS api/libtorch/include_paths.txt include_paths REGEX "^[^#]")
foreach(path ${include_paths})
  file(CONFIGURE OUTPUT ${libtorch_prefix}/include/${path} CONTENT "#pragma once\n\n#include <relight_torch/all.h>\n")
endforeach()

# The generator runs whenever librelight.so has changed, but what it writes is compiled again only if that differs.
# Since it is named as a target, a cross build runs it under CMAKE_CROSSCOMPILING_EMULATOR.
file(GLOB sources CONFIGURE_DEPENDS api/libtorch/generator/*.cpp)
add_executable(libtorch_generator ${sources})
target_link_libraries(libtorch_generator PRIVATE relight)
set(generated ${libtorch_headers}/functions.inc ${libtorch_headers}/tensor_methods.inc ${libtorch_scratch}/operators.cpp)
add_custom_command(OUTPUT ${generated}
  COMMAND libtorch_generator fresh ${libtorch_prefix}/include/ATen/ops
  COMMAND ${CMAKE_COMMAND} -E copy_if_different fresh/functions.inc fresh/tensor_methods.inc ${libtorch_headers}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different fresh/operators.cpp .
  WORKING_DIRECTORY ${libtorch_scratch} DEPENDS libtorch_generator COMMENT "Generating libtorch's operators")

# The library has a name of its own, so that the loader never takes it for a real libtorch, or the reverse.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS api/libtorch/*.cpp)
list(FILTER sources EXCLUDE REGEX "/api/libtorch/generator/")
add_library(relight_torch SHARED ${sources} ${generated})
target_include_directories(relight_torch PUBLIC ${libtorch_prefix}/include)
target_link_libraries(relight_torch PRIVATE relight)
set_target_properties(relight_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${libtorch_prefix}/lib
  INSTALL_RPATH "$ORIGIN/../.." LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/libtorch_exports.map)
target_link_options(relight_torch PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/libtorch_exports.map
  LINKER:--gc-sections LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--as-needed)
# The names that programs link are scripts for the linker, since a wheel can hold no links.
foreach(name torch torch_cpu c10)
  file(CONFIGURE OUTPUT ${libtorch_prefix}/lib/lib${name}.so CONTENT "INPUT(librelight_torch.so)\n")
endforeach()

set(libtorch_config ${libtorch_prefix}/share/cmake/Torch)
configure_file(cmake/TorchConfig.cmake ${libtorch_config}/TorchConfig.cmake COPYONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS api/libtorch/include/core/version.h)
file(READ api/libtorch/include/core/version.h text)
string(REGEX MATCH "TORCH_VERSION \"([0-9.]+)\"" text "${text}")
write_basic_package_version_file(${libtorch_config}/TorchConfigVersion.cmake
  VERSION ${CMAKE_MATCH_1} COMPATIBILITY AnyNewerVersion)

set(destination ${library_folder}/${libtorch_name})
install(DIRECTORY ${libtorch_prefix}/ DESTINATION ${destination} REGEX "relight_torch(/.*\\.h|\\.so)$" EXCLUDE)
install(DIRECTORY ${header_sources}/ DESTINATION ${destination}/include/relight_torch FILES_MATCHING PATTERN *.h)
install(TARGETS relight_torch LIBRARY DESTINATION ${destination}/lib)

# `relight config` finds the folder from its own place.
target_compile_definitions(relight_command PRIVATE RELIGHT_LIBTORCH_FOLDER="${libtorch_name}")
