# A project with its own tiles, built against an installed gemmsmith:
#   cmake -S examples/cmake -B build/example -DCMAKE_PREFIX_PATH=PREFIX -DGPU_TARGETS=gfx942
#   cmake --build build/example && build/example/gemm build/example/kernels
# Without a GPU, configure with -DGEMMSMITH_SIMULATOR=ON, and add gfx942 to the last command.
cmake_minimum_required(VERSION 4.4)
project(example LANGUAGES C CXX)

find_package(gemmsmith 0.1 REQUIRED)
gemmsmith_add_kernels(kernels CONFIG tiles.yaml)

set(CMAKE_C_STANDARD 23)
add_executable(gemm ../gemm.c)
target_link_libraries(gemm PRIVATE gemmsmith::gemmsmith)
