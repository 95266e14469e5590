# Prints the version and path of the compiler that a new build would use:
#   cmake -Dvendor=amd -Dtarget=gfx942 -P print_compiler.cmake
cmake_minimum_required(VERSION 4.4)
include("${CMAKE_CURRENT_LIST_DIR}/compilers.cmake")
cmake_language(CALL _gemmsmith_${vendor}_compiler ${target})
message(STATUS "${version} ${compiler}")
