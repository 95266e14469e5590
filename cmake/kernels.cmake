# Generates kernels and compiles them into one libgemmsmith_<arch>.so for each architecture.
include_guard(GLOBAL)
# Functions keep the policies of their definition, whatever version the caller's project asks for.
cmake_policy(VERSION 4.4)
include("${CMAKE_CURRENT_LIST_DIR}/compilers.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/host.cmake")

# gemmsmith_add_kernels(<name> [CONFIG file...] [TARGETS arch...] [OUTPUT_DIRECTORY folder]
#                       [OPTIONS option...])
# Adds the targets <name>_<arch>. Pass the output directory to gemmsmith_open_gpu.
function(gemmsmith_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT_DIRECTORY" "CONFIG;TARGETS;OPTIONS")
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  if(NOT arg_TARGETS)
    set(arg_TARGETS ${GPU_TARGETS})
    if(NOT CMAKE_PROJECT_NAME STREQUAL "gemmsmith")  # the parent may list chips that we lack
      list(APPEND arg_OPTIONS --inherited)
    endif()
  endif()
  if(NOT arg_TARGETS)
    message(FATAL_ERROR "gemmsmith_add_kernels(${name}) needs TARGETS, or -DGPU_TARGETS=gfx942")
  endif()
  if(NOT arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_OUTPUT_DIRECTORY BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS
    "${root}/configs/*" "${root}/templates/*.j2" "${root}/codegen/*.py")
  list(REMOVE_ITEM arg_CONFIG "")
  list(TRANSFORM arg_CONFIG PREPEND --config=)
  string(REGEX REPLACE "(^|;)(--config|--shapes|--tuned);" "\\1\\2=" given "${arg_OPTIONS}")
  set(options "")
  foreach(option IN LISTS arg_CONFIG given)
    if(option MATCHES "^(--config|--shapes|--tuned)=(.+)")
      cmake_path(ABSOLUTE_PATH CMAKE_MATCH_2 OUTPUT_VARIABLE file)
      set(option "${CMAKE_MATCH_1}=${file}")
      list(APPEND inputs "${file}")
    endif()
    list(APPEND options "${option}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})

  _gemmsmith_find_python("${root}")
  list(JOIN arg_TARGETS "," targets)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${root}/python:${root}/codegen:$ENV{PYTHONPATH}"
            "${GEMMSMITH_PYTHON}" -m gemmsmith generate "--arch=${targets}"
            "--out=${arg_OUTPUT_DIRECTORY}" ${options}
    RESULT_VARIABLE failed ERROR_VARIABLE cause)
  if(failed)
    message(FATAL_ERROR "${cause}")
  elseif(cause)
    message(WARNING "${cause}")
  endif()
  _gemmsmith_compile(${name} "${arg_OUTPUT_DIRECTORY}")
endfunction()

function(_gemmsmith_compile name folder)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  include("${folder}/manifest.cmake")
  foreach(arch IN LISTS architectures)
    if(GEMMSMITH_CODE_OBJECTS OR NOT DEFINED GEMMSMITH_CODE_OBJECTS)
      _gemmsmith_add_gpu_library()
    endif()
    if(GEMMSMITH_SIMULATOR)
      _gemmsmith_add_simulator_library()
    endif()
  endforeach()
endfunction()

# The functions below read name, folder, root, arch and the manifest from their caller.
function(_gemmsmith_add_table suffix)
  set(target ${name}_${arch}${suffix})
  add_library(${target} MODULE "${folder}/${arch}/dispatch_table.cpp" ${ARGN})
  _gemmsmith_host_code(${target})
  target_include_directories(${target} PRIVATE "${root}/kernels" "${root}/runtime")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME gemmsmith_${arch}${suffix} LIBRARY_OUTPUT_DIRECTORY "${folder}")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${root}/runtime/exports.map")
  if(name STREQUAL "gemmsmith")
    install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  endif()
endfunction()

function(_gemmsmith_add_gpu_library)
  cmake_language(CALL _gemmsmith_${${arch}_vendor}_compiler ${${arch}_target})
  file(GLOB_RECURSE headers "${root}/kernels/*.hpp" "${root}/configs/*.def")
  set(script "${root}/cmake/compile_kernel.cmake")
  message(STATUS "The compiler for ${arch} is ${compiler}, version ${version}")
  set(objects "")
  foreach(kernel IN LISTS ${arch}_kernels)
    set(stem "${folder}/${arch}/${kernel}")
    set(essential OFF)
    if(kernel IN_LIST ${arch}_essential)
      set(essential ON)
    endif()
    add_custom_command(OUTPUT "${stem}${suffix}"
      COMMAND "${CMAKE_COMMAND}" "-Doutput=${kernel}${suffix}" "-Dessential=${essential}"
              "-Dlabel=${arch}/${kernel}" "-Dversion=${version}" -P "${script}" --
              ${CMAKE_CXX_COMPILER_LAUNCHER} "${compiler}" ${flags} "-I${root}/kernels" "${kernel}.hip"
      DEPENDS "${stem}.hip" "${compiler}" "${script}" ${headers}
      WORKING_DIRECTORY "${folder}/${arch}"
      COMMENT "Compiling ${arch}/${kernel}" VERBATIM)
    list(APPEND objects "${stem}${suffix}")
  endforeach()
  _gemmsmith_add_table("" ${objects})
  # The table embeds the code objects with .incbin. A compiler cache cannot see through that.
  set_property(SOURCE "${folder}/${arch}/dispatch_table.cpp" PROPERTY OBJECT_DEPENDS ${objects})
  set_property(TARGET ${name}_${arch} PROPERTY CXX_COMPILER_LAUNCHER "")
  target_include_directories(${name}_${arch} PRIVATE "${folder}/${arch}")
  target_compile_definitions(${name}_${arch} PRIVATE "GEMMSMITH_SUFFIX=\"${suffix}\"")
endfunction()

function(_gemmsmith_add_simulator_library)
  if(NOT ${arch}_kernels)  # a table alone can select kernels, and needs no simulator
    _gemmsmith_add_table(_simulator)
    return()
  endif()
  if(NOT TARGET gemmsmith_simulator)
    add_subdirectory("${root}/simulator" "${CMAKE_BINARY_DIR}/gemmsmith_simulator")
  endif()
  if(NOT TARGET gemmsmith_fiber)
    add_subdirectory("${root}/simulator/fiber" "${CMAKE_BINARY_DIR}/gemmsmith_fiber")
  endif()
  list(TRANSFORM ${arch}_kernels REPLACE ".+" "${folder}/${arch}/\\0.hip" OUTPUT_VARIABLE sources)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O1;-xc++")
  _gemmsmith_add_table(_simulator ${sources})
  target_link_libraries(${name}_${arch}_simulator PRIVATE gemmsmith_simulator gemmsmith_fiber)
endfunction()
