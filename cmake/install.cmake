# Installs the headers, the package for `find_package(relight)`, and the files for pkg-config. None names the prefix,
# so the installation can be moved. In the Python package, all of it lies in the package's folder.
if(SKBUILD)
  set(library_folder relight)
  set(include_folder relight/include)
  set(config_folder relight/cmake)
else()
  set(library_folder lib)
  set(include_folder include)
  set(config_folder lib/cmake/relight)
endif()

install(FILES api/c/relight.h DESTINATION ${include_folder}/relight)

# The headers of the manual's C++ APIs. They are installed with those that they include, and no others.
set(pending
  api/graph_model.h api/optimizer.h api/profile.h api/profile_report.h api/session.h api/session_state.h api/value_files.h
  backends/gpu_stream.h ir/budget.h ir/match_schema.h ir/printer.h
  runtime/autograd/backward.h runtime/autograd/pull_back.h runtime/extension.h runtime/ops/named_arguments.h
  runtime/fallback/cursor.h runtime/fallback/overlap.h runtime/ops/random/random.h)
set(public_headers)
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${include_folder}/relight/${folder})
    file(STRINGS ${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND pending ${includes})
  endif()
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})

include(CMakePackageConfigHelpers)
configure_package_config_file(cmake/relightConfig.cmake.in relightConfig.cmake
  INSTALL_DESTINATION ${config_folder} PATH_VARS library_folder include_folder)
write_basic_package_version_file(relightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/relightConfig.cmake ${PROJECT_BINARY_DIR}/relightConfigVersion.cmake
  DESTINATION ${config_folder})

foreach(package relight relight-c)
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${library_folder}/pkgconfig)
endforeach()
