# One library that stands in for the CUDA driver, cuBLASLt and cuDNN, when its folder is first in LD_LIBRARY_PATH.
# It interprets our PTX, and checks every address. It shows that the results are right, and nothing about speed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpu_simulator MODULE ${sources})
target_link_libraries(gpu_simulator PRIVATE relight_options Eigen3::Eigen)
target_compile_options(gpu_simulator PRIVATE -O2 -fno-sanitize=all)  # Instrumented, it is 20 times as slow.
set_target_properties(gpu_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${simulator_folder})
file(MAKE_DIRECTORY ${simulator_folder})
foreach(name libcuda.so.1 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libgpu_simulator.so ${simulator_folder}/${name} SYMBOLIC)
endforeach()

# Its own tests. One of them reads CUTLASS's headers and those that they include, from pip's packages.
file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
add_executable(gpu_simulator_test ${test_sources} $<TARGET_OBJECTS:gpu_simulator>)
target_link_libraries(gpu_simulator_test PRIVATE relight_options GTest::gmock_main)
target_compile_options(gpu_simulator_test PRIVATE -O0)
add_test(NAME gpu-simulator COMMAND gpu_simulator_test)
if(RELIGHT_PYTHON)
  target_include_directories(gpu_simulator_test SYSTEM PRIVATE ${Python_SITELIB}/cutlass_library/source/include
    ${Python_SITELIB}/nvidia/cu13/include ${Python_SITELIB}/nvidia/cu13/include/cccl)
  set_tests_properties(gpu-simulator PROPERTIES FAIL_REGULAR_EXPRESSION "this needs CUTLASS")
endif()
