find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET Boost::context)
  message(FATAL_ERROR "The simulator needs Boost.Context. Run: apt install libboost-context-dev")
endif()

add_library(gemmsmith_simulator STATIC
  banks.cpp coherence.cpp copies.cpp machine.cpp formats.cpp hopper.cpp matrix.cpp memory.cpp)
_gemmsmith_host_code(gemmsmith_simulator)
_gemmsmith_compile_together(gemmsmith_simulator)
target_compile_definitions(gemmsmith_simulator PUBLIC GS_SIMULATOR)
# A first call waits for this library. With -O3 it takes longer to compile, and runs no faster.
target_compile_options(gemmsmith_simulator PUBLIC -fno-strict-aliasing PRIVATE -O2 -Wall -Wextra)
target_include_directories(gemmsmith_simulator PUBLIC .. ../runtime ../kernels)
target_link_libraries(gemmsmith_simulator PRIVATE Boost::context)
