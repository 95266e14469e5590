cmake_minimum_required(VERSION 3.22)
project(gemmsmith VERSION 0.1.0 LANGUAGES CXX)

set(GPU_TARGETS "" CACHE STRING "Architectures to build, such as gfx942;gfx1250")
set(GEMMSMITH_CONFIG "" CACHE FILEPATH "A kernel config to build instead of the default set")
set(GEMMSMITH_OPTIONS "" CACHE STRING "More options of `gemmsmith generate`, such as --dtype=f16")
set(GEMMSMITH_GENERATED "" CACHE PATH "Build what `gemmsmith generate` wrote to this folder")
option(GEMMSMITH_RUNTIME "Build libgemmsmith.so" ON)
option(GEMMSMITH_CODE_OBJECTS "Build the kernels for their GPUs" ON)
option(GEMMSMITH_SIMULATOR "Build the kernels for the simulator (needs Boost.Context)" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
include(cmake/kernels.cmake)

if(GEMMSMITH_GENERATED)
  set(output "${GEMMSMITH_GENERATED}")
else()
  set(output "${PROJECT_BINARY_DIR}")
endif()

add_subdirectory(runtime)

if(GEMMSMITH_GENERATED)
  _gemmsmith_compile(gemmsmith "${output}")
elseif(GPU_TARGETS)
  gemmsmith_add_kernels(gemmsmith
    CONFIG "${GEMMSMITH_CONFIG}" OUTPUT_DIRECTORY "${output}" OPTIONS ${GEMMSMITH_OPTIONS})
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/sweeps.cmake)
  endif()
endif()
