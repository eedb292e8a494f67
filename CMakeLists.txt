cmake_minimum_required(VERSION 3.25)

# scikit-build-core sets CXX to whatever built Python, which is nobody's choice.
if(NOT DEFINED CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 c++)
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "Relight needs a C++ compiler (Debian: clang-22). tools/install-deps installs all it needs.")
  endif()
endif()
if(NOT DEFINED CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  find_program(CMAKE_C_COMPILER NAMES cc clang-22 NAMES_PER_DIR)  # Like the other, from a conda environment first.
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "-O3 only takes longer to build")
project(relight VERSION 0.1.0 LANGUAGES C CXX)

option(RELIGHT_TESTS "Build the tests and benchmarks" OFF)
option(RELIGHT_VERIFY "Run the IR verifier after every pass" OFF)
option(RELIGHT_PYTHON "Build the Python package" OFF)
option(RELIGHT_FUZZ "Link the fuzz targets with libFuzzer" OFF)
option(RELIGHT_PRECOMPILE "Precompile common headers; needs RELIGHT_TESTS" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()

# CMake finds packages in a conda environment that is on the PATH, and its include folder then hides the system's. So
# pkg-config must look there first too, or one release's headers would meet another's library.
string(REPLACE ":" ";" program_folders "$ENV{PATH}")
foreach(folder IN LISTS program_folders)
  if(folder MATCHES "^(.+)/bin/?$" AND IS_DIRECTORY "${folder}/../conda-meta")
    list(APPEND CMAKE_PREFIX_PATH ${CMAKE_MATCH_1})
  endif()
endforeach()
# The system's pkg-config sees both, while that of an environment sees only the environment.
find_program(PKG_CONFIG_EXECUTABLE pkg-config PATHS /usr/bin NO_DEFAULT_PATH)

# These say which Debian package has a dependency that is missing.
function(require is_found name debian_package)
  if(NOT ${is_found})
    message(FATAL_ERROR "Relight needs ${name} (Debian: ${debian_package}). See tools/install-deps.")
  endif()
endfunction()
macro(require_package debian_package)
  find_package(${ARGN} QUIET)
  require(${ARGV1}_FOUND ${ARGV1} ${debian_package})
endmacro()

require_package(llvm-22-dev LLVM 22.1 CONFIG HINTS /usr/lib/llvm-22)
require(ZLIB_FOUND zlib zlib1g-dev)  # LLVM looks for these two, and links them whether or not it finds them.
require(zstd_FOUND zstd libzstd-dev)
require_package(libboost-graph-dev Boost 1.74 CONFIG)
require_package(libfmt-dev fmt 9)
find_package(Eigen3 5 QUIET)  # A release of Eigen answers only a request for its own major version.
if(NOT Eigen3_FOUND)
  require_package(libeigen3-dev Eigen3 3.4)
endif()
require_package(libcli11-dev CLI11)
require_package(nlohmann-json3-dev nlohmann_json)
require_package(libpugixml-dev pugixml)
require_package(pkg-config PkgConfig)
require_package(libc6-dev Threads)
pkg_check_modules(libzip IMPORTED_TARGET libzip)
require(libzip_FOUND libzip libzip-dev)
pkg_check_modules(minizip minizip)  # Without its include folder, which holds another zip.h.
require(minizip_FOUND minizip libminizip-dev)

add_library(relight_options INTERFACE)
target_include_directories(relight_options INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(relight_options INTERFACE Boost::headers fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(relight_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(relight_options INTERFACE -fsigned-char)  # As on x86, so that bytes are read alike.
endif()
# With an RPATH, unlike a RUNPATH, the host program's own path counts too. A conda Python then loads its newer
# libstdc++ for us, which PyTorch needs if it is imported later.
target_link_options(relight_options INTERFACE LINKER:--disable-new-dtags)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld has_lld)
  require(has_lld lld lld-22)
  target_link_options(relight_options INTERFACE -fuse-ld=lld)
endif()
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=.*undefined")
  # This check reads the bytes before a function, and generated code can start a mapping. It also refuses calls to
  # NVIDIA's libraries, whose types we declare ourselves.
  target_compile_options(relight_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=function>)
endif()

# A layer is a folder. Its target links to the layers that it may include, which tools/check-includes enforces.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/api/(java|libtorch|python|triton)/")
  add_library(relight_${name} OBJECT ${sources})
  target_link_libraries(relight_${name} PUBLIC relight_options ${ARGN})
endfunction()

add_layer(ir)
add_layer(frontend relight_ir PkgConfig::libzip ${minizip_LINK_LIBRARIES} pugixml::pugixml
  nlohmann_json::nlohmann_json)
add_layer(runtime relight_ir Eigen3::Eigen)
add_layer(passes relight_runtime)
if(RELIGHT_VERIFY)  # On this file alone, so that all presets and the package share the rest through ccache.
  set_source_files_properties(passes/pipeline.cpp PROPERTIES COMPILE_DEFINITIONS RELIGHT_VERIFY)
endif()
llvm_map_components_to_libnames(llvm_libraries orcjit passes X86 AArch64 NVPTX)
add_layer(backends relight_runtime)
target_include_directories(relight_backends SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(relight_backends PRIVATE ${llvm_libraries})
add_layer(api relight_frontend relight_passes relight_backends nlohmann_json::nlohmann_json)
set_source_files_properties(api/c/version.cpp PROPERTIES COMPILE_DEFINITIONS RELIGHT_VERSION="${PROJECT_VERSION}")

# Everything that users run lands in one folder, which is the Python package, and finds the library beside it.
set(package_folder ${PROJECT_BINARY_DIR}/relight)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${package_folder})
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # For dependencies outside the system's folders, as in a conda environment.

add_library(relight SHARED)
target_link_libraries(relight PUBLIC relight_options
  PRIVATE relight_ir relight_frontend relight_runtime relight_passes relight_backends relight_api)
# Only Relight's symbols are exported, since the process may hold another LLVM, Eigen or Boost.
configure_file(cmake/exports.map.in exports.map @ONLY)
set_target_properties(relight PROPERTIES LINK_DEPENDS ${PROJECT_BINARY_DIR}/exports.map)
target_link_options(relight PRIVATE
  LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:--gc-sections LINKER:-Bsymbolic-functions
  LINKER:-z,nodelete  # Threads of its own may outlive a `dlclose`.
  LINKER:--wrap=__cxa_atexit  # See backends/codegen/jit/backlog.cpp.
  LINKER:--as-needed)  # LLVM names libraries, such as Z3, that our part of it never calls.

file(GLOB command_sources CONFIGURE_DEPENDS tools/cli/*.cpp)
add_executable(relight_command ${command_sources})
set_target_properties(relight_command PROPERTIES OUTPUT_NAME relight RUNTIME_OUTPUT_DIRECTORY ${package_folder})
target_compile_definitions(relight_command PRIVATE RELIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(relight_command PRIVATE relight CLI11::CLI11 nlohmann_json::nlohmann_json)

if(SKBUILD)
  install(TARGETS relight relight_command DESTINATION relight)
else()
  install(TARGETS relight LIBRARY DESTINATION lib)
  install(TARGETS relight_command)
endif()
include(cmake/install.cmake)
include(cmake/libtorch.cmake)
include(cmake/triton.cmake)

if(RELIGHT_PYTHON)
  include(cmake/python.cmake)
endif()
if(RELIGHT_TESTS)
  include(cmake/tests.cmake)
endif()
if(RELIGHT_PRECOMPILE)
  include(cmake/precompile.cmake)
endif()
