# ctest runs the pytest sweeps on the libraries of this build, one test for each architecture.
# Where the machine has no such GPU, pytest first builds the same kernels for the simulator.
enable_testing()
include("${output}/manifest.cmake")
foreach(arch IN LISTS architectures)
  add_test(NAME sweep_${arch}
    COMMAND "${GEMMSMITH_PYTHON}" -m pytest tests/test_sweep.py --arch=${arch} --full
            "--library=${output}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(sweep_${arch} PROPERTIES TIMEOUT 7200)
endforeach()
