# One library that stands in for the CUDA driver, cuBLASLt and cuDNN, when its folder is first in LD_LIBRARY_PATH.
# It interprets our PTX, and checks every address. It shows that the results are right, and nothing about speed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpu_simulator MODULE ${sources})
target_link_libraries(gpu_simulator PRIVATE relight_options)
target_compile_options(gpu_simulator PRIVATE -O2 -fno-sanitize=all)  # Instrumented, it is 20 times as slow.
set_target_properties(gpu_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${simulator_folder})
file(MAKE_DIRECTORY ${simulator_folder})
foreach(name libcuda.so.1 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libgpu_simulator.so ${simulator_folder}/${name} SYMBOLIC)
endforeach()
