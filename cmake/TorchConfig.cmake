# What `find_package(Torch)` finds in Relight's folder for libtorch programs. It gives libtorch's variables and targets,
# and names no path, so the folder can be moved together with librelight.so.
get_filename_component(TORCH_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(TORCH_INCLUDE_DIRS "${TORCH_INSTALL_PREFIX}/include" "${TORCH_INSTALL_PREFIX}/include/torch/csrc/api/include")
set(TORCH_LIBRARY "${TORCH_INSTALL_PREFIX}/lib/librelight_torch.so")
set(TORCH_LIBRARIES torch)
set(TORCH_CXX_FLAGS "")
set(TORCH_FOUND TRUE)

foreach(_relight_target torch torch_cpu torch_library c10)
  if(NOT TARGET ${_relight_target})
    add_library(${_relight_target} SHARED IMPORTED)
    set_target_properties(${_relight_target} PROPERTIES
      IMPORTED_LOCATION "${TORCH_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${TORCH_INCLUDE_DIRS}"
      INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
endforeach()
unset(_relight_target)
