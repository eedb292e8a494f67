# Copies the libraries `jni` and `library`, and all that they need, into `folder`, and lists them in its index.txt.
# The licences of an installation that has them go there too.
file(REMOVE_RECURSE ${folder})
file(COPY ${jni} ${library} DESTINATION ${folder})
file(GLOB binaries ${folder}/*)
include(${CMAKE_CURRENT_LIST_DIR}/../../../../../cmake/bundle_libraries.cmake)

file(GLOB names RELATIVE ${folder} ${folder}/*)
list(JOIN names "\n" index)
file(WRITE ${folder}/index.txt "${index}\n")

cmake_path(GET library PARENT_PATH library_folder)
file(GLOB licences ${library_folder}/../share/licenses/relight/*)
file(COPY ${licences} DESTINATION ${folder}/licenses)
