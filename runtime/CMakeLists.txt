if(NOT GEMMSMITH_RUNTIME)
  return()
endif()

add_library(gemmsmith_objects OBJECT
  api/api.cpp api/call.cpp api/footprint.cpp api/operands.cpp api/weights.cpp
  experts/layer.cpp launch/execute.cpp library/library.cpp
  select/cost_model.cpp select/plan.cpp select/select.cpp select/workload.cpp
  backends/cuda.cpp backends/gpu.cpp backends/hip.cpp backends/simulator.cpp)
_gemmsmith_host_code(gemmsmith_objects)
_gemmsmith_compile_together(gemmsmith_objects)
target_compile_definitions(gemmsmith_objects PRIVATE GEMMSMITH_VERSION="${PROJECT_VERSION}")
target_compile_options(gemmsmith_objects PRIVATE -Wall -Wextra)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A call copies many structures of a few hundred bytes, for which `rep movs` is slow to start.
  target_compile_options(gemmsmith_objects PRIVATE -mstringop-strategy=libcall)
endif()
target_include_directories(gemmsmith_objects PUBLIC include PRIVATE . ../kernels)
target_link_libraries(gemmsmith_objects PUBLIC ${CMAKE_DL_LIBS})

if(SKBUILD)
  add_subdirectory(../python/native "${PROJECT_BINARY_DIR}/native")
  return()
endif()

add_library(gemmsmith SHARED)
add_library(gemmsmith::gemmsmith ALIAS gemmsmith)
target_link_libraries(gemmsmith PRIVATE gemmsmith_objects)
target_link_options(gemmsmith PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(gemmsmith INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# The structures carry their sizes, so a new field needs no new SONAME.
set_target_properties(gemmsmith PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${output}")
