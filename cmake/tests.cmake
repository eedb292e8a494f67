# The tests of each layer, the files that FileCheck checks, the Python tests, the benchmarks and the fuzz targets.
require_package(libgtest-dev GTest CONFIG)
enable_testing()
foreach(layer ir frontend runtime passes backends api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS tests/${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/cuda/simulator/|/tests/api/libtorch/")
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE relight GTest::gmock_main)
  target_compile_options(${layer}_test PRIVATE -O0)
  add_test(NAME ${layer} COMMAND ${layer}_test)
endforeach()
# The kernels are tested as final code, which a short test would otherwise never reach.
set_property(TEST backends PROPERTY ENVIRONMENT RELIGHT_QUICK_CODE=0)
add_test(NAME quick-code COMMAND backends_test --gtest_filter=QuickCode.*)

# These stand apart, since they register operators, and compile only after librelight.so has generated their headers.
file(GLOB sources CONFIGURE_DEPENDS tests/api/libtorch/*.cpp)
add_executable(libtorch_test ${sources})
target_link_libraries(libtorch_test PRIVATE relight relight_torch GTest::gmock_main)
target_compile_options(libtorch_test PRIVATE -O0)
add_test(NAME libtorch COMMAND libtorch_test)

set_property(SOURCE tests/api/c/support.cpp tests/api/libtorch_table_test.cpp tests/benchmarks/libtorch.cpp
  PROPERTY COMPILE_DEFINITIONS DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/model.pt")

# The right column of the table in docs/cpp.md, as statements that a test includes. A bare name is that of a type.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS docs/cpp.md)
file(READ docs/cpp.md table)
string(REGEX MATCH "(\n\\|[^\n]*)+" table "${table}")
string(REGEX REPLACE "\n\\|[^|]*\\|" "\n" table "${table}")
string(REGEX REPLACE "[^`]*`([^`]*)`[^`]*" "{ \\1; }\n" table "${table}")
string(REGEX REPLACE "{ ([A-Za-z]+); }" "static_assert(std::is_class_v<\\1>);" table "${table}")
file(CONFIGURE OUTPUT manual/libtorch_table.inc CONTENT "${table}" @ONLY)
set_property(SOURCE tests/api/libtorch_table_test.cpp PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/manual)

add_test(NAME exports COMMAND ${PROJECT_SOURCE_DIR}/tests/api/check-exports $<TARGET_FILE:relight>
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# What is built against the installed C API is compiled here too, with our warnings, and for clang-tidy to know how.
if(NOT CMAKE_CROSSCOMPILING)  # The sysroot has no Java.
  require_package(default-jdk-headless JNI COMPONENTS JVM)
  configure_file(api/c/relight.h include/relight/relight.h COPYONLY)
  file(GLOB sources CONFIGURE_DEPENDS examples/c/*.c api/java/src/main/cpp/*.cpp)
  add_library(c_api_users OBJECT ${sources})
  set_target_properties(c_api_users PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_include_directories(c_api_users PRIVATE ${PROJECT_BINARY_DIR}/include)
  target_compile_options(c_api_users PRIVATE -O0 $<$<COMPILE_LANGUAGE:C>:-pedantic-errors>)
  target_link_libraries(c_api_users PRIVATE relight_options JNI::JNI)
endif()

find_program(file_check FileCheck HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)
if(NOT file_check)
  message(FATAL_ERROR "The tests need FileCheck (Debian: llvm-22-tools). `tools/install-deps tests` installs it.")
endif()
file(GLOB_RECURSE checked_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*.ir tests/*.test)
foreach(file ${checked_files})
  add_test(NAME ${file} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/run-lines tests/${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_property(TEST ${file} PROPERTY ENVIRONMENT_MODIFICATION
    PATH=path_list_prepend:${LLVM_TOOLS_BINARY_DIR} PATH=path_list_prepend:${package_folder}
    PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tests/support)
endforeach()

if(RELIGHT_PYTHON)
  foreach(folder api tools)
    add_test(NAME python-${folder} COMMAND ${Python_EXECUTABLE} -m pytest tests/${folder}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_property(TEST python-${folder} PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR})
  endforeach()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/gpu_tests.cmake)

get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT RELIGHT_CACHE_DIR=${PROJECT_BINARY_DIR}/code-cache)

require_package(libbenchmark-dev benchmark CONFIG)
add_executable(kernel_benchmark tests/benchmarks/kernels.cpp)
target_link_libraries(kernel_benchmark PRIVATE relight benchmark::benchmark)
add_executable(dispatch_benchmark tests/benchmarks/dispatch.cpp)
target_link_libraries(dispatch_benchmark PRIVATE relight benchmark::benchmark)
add_executable(libtorch_benchmark tests/benchmarks/libtorch.cpp)
target_link_libraries(libtorch_benchmark PRIVATE relight relight_torch benchmark::benchmark)
add_subdirectory(tests/fuzz)
