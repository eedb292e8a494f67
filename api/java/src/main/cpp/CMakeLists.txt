# Builds the JNI library against an installed Relight, and gathers what the jar must hold in BUNDLE_FOLDER. Maven runs it.
cmake_minimum_required(VERSION 3.25)
project(relight_jni CXX)

find_package(relight REQUIRED)
find_package(JNI REQUIRED COMPONENTS JVM)

add_library(relight_jni MODULE bridge.cpp models.cpp values.cpp)
target_compile_features(relight_jni PRIVATE cxx_std_20)
target_link_libraries(relight_jni PRIVATE relight::c JNI::JNI)
set_target_properties(relight_jni PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_custom_target(bundle ALL VERBATIM
  COMMAND ${CMAKE_COMMAND} -Djni=$<TARGET_FILE:relight_jni> -Dlibrary=$<TARGET_FILE:relight::c> -Dfolder=${BUNDLE_FOLDER}
    -P ${PROJECT_SOURCE_DIR}/bundle.cmake)
