# How all host code is compiled: the runtime, the dispatch tables, the simulator and the native module.
include_guard(GLOBAL)

function(_gemmsmith_host_code target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
    message(FATAL_ERROR "gemmsmith needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is version "
      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer one.")
  endif()
  target_compile_features(${target} PRIVATE cxx_std_23)
  # There are no modules, and the scan would preprocess each file once more.
  set_target_properties(${target} PROPERTIES CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# In two units, since parsing the standard headers again for each file would be most of the time.
function(_gemmsmith_compile_together target)
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources count)
  math(EXPR half "(${count} + 1) / 2")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${half})
endfunction()
