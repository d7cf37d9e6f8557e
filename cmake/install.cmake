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

# The command prints its own completion. It does so now and not while building, so that a build
# never has to run what it built.
function(install_completion shell file)
  install(CODE "
    set(file \"${CMAKE_INSTALL_DATADIR}/${file}\")
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND \"$<TARGET_FILE:weightcast_command>\" completion ${shell}
      OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    message(STATUS \"Installing: \$ENV{DESTDIR}\${file}\")
    file(WRITE \"\$ENV{DESTDIR}\${file}\" \"\${script}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${file}\")")
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  install_completion(bash bash-completion/completions/weightcast)
  install_completion(zsh zsh/site-functions/_weightcast)
  install_completion(fish fish/vendor_completions.d/weightcast.fish)
endif()
