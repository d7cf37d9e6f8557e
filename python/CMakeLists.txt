find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS ${sources})
compile_in_groups(_core)
target_link_libraries(_core PRIVATE weightcast weightcast_internals)
target_compile_options(nanobind-static PRIVATE -w)

# The module's types, for mypy and editors. The stub tool imports the module without its package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/weightcast)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(core_stub MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)

if(SKBUILD)
  install(FILES ${package}/_core.pyi DESTINATION weightcast)
  install(TARGETS _core LIBRARY DESTINATION weightcast)
  install(TARGETS weightcast_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # With build/python on its path, Python finds the module beside links to the sources.
  file(MAKE_DIRECTORY ${package})
  # A link that an earlier build left would lead the stub into the sources.
  if(IS_SYMLINK ${package}/_core.pyi)
    file(REMOVE ${package}/_core.pyi)
  endif()
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weightcast weightcast/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weightcast/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
