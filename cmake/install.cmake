include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weightcast)
write_basic_package_version_file(weightcast-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS weightcast_command)
install(TARGETS weightcast EXPORT weightcast-targets)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT weightcast-targets NAMESPACE weightcast:: DESTINATION ${package_folder})
install(FILES
  cmake/dependencies.cmake
  cmake/weightcast-config.cmake
  ${PROJECT_BINARY_DIR}/weightcast-config-version.cmake
  DESTINATION ${package_folder})
