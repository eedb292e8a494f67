# A project for libtorch, which builds against Relight too. docs/libtorch.md describes it.
cmake_minimum_required(VERSION 3.25)
project(relight_libtorch_example CXX)

find_package(Torch REQUIRED)
add_executable(digits digits.cpp)
target_link_libraries(digits PRIVATE ${TORCH_LIBRARIES})
