# The package for find_package(gemmsmith): the runtime, and all that gemmsmith_add_kernels needs.
include(CMakePackageConfigHelpers)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/gemmsmith")
set(project "${CMAKE_INSTALL_DATADIR}/gemmsmith")

install(TARGETS gemmsmith EXPORT gemmsmith)
install(EXPORT gemmsmith NAMESPACE gemmsmith:: FILE targets.cmake DESTINATION "${package}")
install(DIRECTORY runtime/include/ TYPE INCLUDE)
install(DIRECTORY cmake codegen configs kernels python runtime simulator templates DESTINATION "${project}"
  PATTERN __pycache__ EXCLUDE)

configure_package_config_file(cmake/gemmsmith-config.cmake.in gemmsmith-config.cmake
  INSTALL_DESTINATION "${package}" PATH_VARS project)
write_basic_package_version_file(gemmsmith-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gemmsmith-config.cmake"
  "${PROJECT_BINARY_DIR}/gemmsmith-config-version.cmake" DESTINATION "${package}")
