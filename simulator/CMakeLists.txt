# Whatever links this also links gemmsmith_fiber, after it.
if(GEMMSMITH_SIMULATOR_ARCHIVE)  # the Python package has one, which spares a first call its compile
  add_library(gemmsmith_simulator STATIC IMPORTED GLOBAL)
  set_property(TARGET gemmsmith_simulator PROPERTY IMPORTED_LOCATION "${GEMMSMITH_SIMULATOR_ARCHIVE}")
  set(scope INTERFACE)
else()
  add_library(gemmsmith_simulator STATIC
    banks.cpp coherence.cpp copies.cpp machine.cpp formats.cpp hopper.cpp matrix.cpp memory.cpp)
  _gemmsmith_host_code(gemmsmith_simulator)
  _gemmsmith_compile_together(gemmsmith_simulator)
  # With -O3 it takes longer to compile, and runs no faster.
  target_compile_options(gemmsmith_simulator PRIVATE -O2 -Wall -Wextra)
  set(scope PUBLIC)
endif()
target_compile_definitions(gemmsmith_simulator ${scope} GS_SIMULATOR)
target_compile_options(gemmsmith_simulator ${scope} -fno-strict-aliasing)
target_include_directories(gemmsmith_simulator ${scope} .. ../runtime ../kernels)
