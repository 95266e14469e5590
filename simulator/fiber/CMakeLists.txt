find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET Boost::context)
  message(FATAL_ERROR "The simulator needs Boost.Context. Run: apt install libboost-context-dev")
endif()

add_library(gemmsmith_fiber STATIC fiber.cpp)
_gemmsmith_host_code(gemmsmith_fiber)
target_compile_options(gemmsmith_fiber PRIVATE -Wall -Wextra)
target_link_libraries(gemmsmith_fiber PRIVATE Boost::context)
