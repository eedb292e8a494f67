# The tests that need a GPU skip without one, so each also runs on the simulator.
set(simulator_folder ${PROJECT_BINARY_DIR}/gpu-simulator)
add_subdirectory(tests/backends/cuda/simulator)
set(simulated LD_LIBRARY_PATH=path_list_prepend:${simulator_folder})

foreach(layer backends api)
  add_test(NAME ${layer}-on-simulated-gpu COMMAND ${layer}_test --gtest_filter=*Gpu*:*/cuda)
  set_tests_properties(${layer}-on-simulated-gpu PROPERTIES
    ENVIRONMENT_MODIFICATION ${simulated} FAIL_REGULAR_EXPRESSION "this needs a GPU")
endforeach()

find_path(cuda_headers cuda.h PATHS /usr/local/cuda/include NO_DEFAULT_PATH)
if(cuda_headers)
  target_include_directories(backends_test SYSTEM PRIVATE ${cuda_headers})
endif()

if(RELIGHT_PYTHON)
  foreach(name gpu gpu-simulated)
    add_test(NAME python-${name} COMMAND ${Python_EXECUTABLE} -m pytest -rs tests/backends/cuda
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_property(TEST python-${name} PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR})
  endforeach()
  set_tests_properties(python-gpu-simulated PROPERTIES
    ENVIRONMENT_MODIFICATION ${simulated} FAIL_REGULAR_EXPRESSION "this needs a GPU")

  # The oldest GPUs have fewer tiles, and copy nothing in the background.
  add_test(NAME python-gpu-simulated-sm75 COMMAND ${Python_EXECUTABLE} -m pytest -rs tests/backends/cuda/test_attention.py
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python-gpu-simulated-sm75 PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR};SIMULATED_CAPABILITY=75"
    ENVIRONMENT_MODIFICATION ${simulated} FAIL_REGULAR_EXPRESSION "this needs a GPU")
endif()
