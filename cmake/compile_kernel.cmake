# Compiles one kernel, and deals with one that needs scratch memory:
#   cmake -Doutput=FILE -Dlabel=TEXT -Dversion=CLANG -Dessential=ON|OFF -P THIS -- COMMAND...
cmake_minimum_required(VERSION 4.4)

set(command "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE ${last})
  list(APPEND command "${CMAKE_ARGV${index}}")
endforeach()
list(FIND command -- separator)
math(EXPR first "${separator} + 1")
list(SUBLIST command ${first} -1 command)

# Make would trust the half-written output of a killed compiler, so it gets its name last.
execute_process(COMMAND ${command} -o "${output}.draft" RESULT_VARIABLE failed ERROR_VARIABLE log)
if(failed)
  message(NOTICE "${log}")
  message(FATAL_ERROR "${label} does not compile: ${failed}")
elseif(log MATCHES "stack frame size \\(([0-9]+)\\)")
  set(cause "gemmsmith: ${label} needs ${CMAKE_MATCH_1} bytes of scratch memory with clang ${version}")
  if(essential)
    message(NOTICE "${cause}. It is kept, though slow, since some calls have no other kernel.")
  else()
    message(NOTICE "${cause}, so it is left out.")
    file(WRITE "${output}.draft" "")  # selection passes over an empty code object
  endif()
elseif(log)
  message(NOTICE "${log}")
endif()
file(RENAME "${output}.draft" "${output}")
