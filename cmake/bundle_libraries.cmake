# A script that copies into `folder` all that `library` needs, but for the C and C++ runtimes. It then has the copies,
# and the files in the list `binaries`, look for libraries in that folder alone. It needs patchelf.
#
# The copies get names of their own, as librelight_z.so.1 for libz.so.1. So the loader never takes one for the system's
# library, or the reverse.
cmake_minimum_required(VERSION 3.25...4.4)
find_program(patchelf patchelf REQUIRED)
function(patch)
  execute_process(COMMAND ${patchelf} ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${library} RESOLVED_DEPENDENCIES_VAR dependencies
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt|gcc_s|stdc\\+\\+)\\.so")
set(renamings)
foreach(dependency ${dependencies})
  cmake_path(GET dependency FILENAME name)
  string(REGEX REPLACE "^lib(relight_)?(.+)" "librelight_\\2" own_name ${name})
  file(COPY_FILE ${dependency} ${folder}/${own_name})
  patch(--set-soname ${own_name} ${folder}/${own_name})
  list(APPEND binaries ${folder}/${own_name})
  list(APPEND renamings --replace-needed ${name} ${own_name})
endforeach()

foreach(binary ${binaries})
  cmake_path(GET binary PARENT_PATH origin)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${origin} OUTPUT_VARIABLE way)
  patch(${renamings} ${binary})
  patch(--force-rpath --set-rpath $ORIGIN/${way} ${binary})
endforeach()
