find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE experts.cpp native.cpp replays.cpp)
_gemmsmith_host_code(_native)
target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}/configs")
target_link_libraries(_native PRIVATE gemmsmith_objects)
add_subdirectory("${PROJECT_SOURCE_DIR}/simulator" "${PROJECT_BINARY_DIR}/gemmsmith_simulator")
install(TARGETS _native gemmsmith_simulator DESTINATION gemmsmith)

# A wheel carries all that it needs to build kernels.
if(NOT SKBUILD_STATE STREQUAL "editable")
  foreach(folder IN ITEMS cmake configs kernels runtime simulator templates)
    install(DIRECTORY "${PROJECT_SOURCE_DIR}/${folder}" DESTINATION gemmsmith_codegen/project)
  endforeach()
  install(FILES "${PROJECT_SOURCE_DIR}/CMakeLists.txt" DESTINATION gemmsmith_codegen/project)
endif()
