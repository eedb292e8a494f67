# Builds the extension module, and links the package's sources beside it so that the build folder can be imported.
# It keeps to the stable ABI only if the wheel's build asks for that component, as tools/build-wheel does.
require_package(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT}
  OPTIONAL_COMPONENTS NumPy)
find_package(nanobind CONFIG QUIET HINTS ${Python_SITELIB}/nanobind/cmake)
if(NOT Python_NumPy_FOUND OR NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind and NumPy: ${Python_EXECUTABLE} -m pip install nanobind numpy")
endif()
file(GLOB binding_sources CONFIGURE_DEPENDS api/python/*.cpp)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_native PRIVATE relight Python::NumPy)
set_source_files_properties(api/python/native.cpp PROPERTIES COMPILE_DEFINITIONS RELIGHT_VERSION="${PROJECT_VERSION}")
install(TARGETS _native DESTINATION relight)
file(GLOB python_sources CONFIGURE_DEPENDS api/python/relight/*.py api/python/relight/*.pyi api/python/relight/py.typed)
file(MAKE_DIRECTORY ${package_folder})
foreach(source ${python_sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package_folder}/${name} SYMBOLIC)
endforeach()
