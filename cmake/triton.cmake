# Builds the backend for Triton Inference Server, in a folder beside librelight.so that `--backend-directory` can name.
# The server that loads it defines the functions of its API. See docs/triton.md.
set(triton_name relight-triton)
file(GLOB sources CONFIGURE_DEPENDS api/triton/*.cpp)
add_library(triton_pytorch MODULE ${sources})
target_link_libraries(triton_pytorch PRIVATE relight nlohmann_json::nlohmann_json)
set_target_properties(triton_pytorch PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN/../.."
  LIBRARY_OUTPUT_DIRECTORY ${package_folder}/${triton_name}/pytorch)
install(TARGETS triton_pytorch LIBRARY DESTINATION ${library_folder}/${triton_name}/pytorch)

# `relight config` finds the folder from its own place.
target_compile_definitions(relight_command PRIVATE RELIGHT_TRITON_FOLDER="${triton_name}")
