# Compiles in every description of a family, with the outline that src/families/built_in.h declares.
file(GLOB family_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/families/data/*.json)

set(outlines "")
foreach(file IN LISTS family_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(REGEX REPLACE "\n *" "" text "${text}") # Indentation takes time to parse.
  foreach(field name extends optional_prefix before)
    string(JSON ${field} ERROR_VARIABLE is_absent GET "${text}" ${field})
    if(is_absent)
      set(${field} "")
    endif()
  endforeach()
  string(REGEX REPLACE "[][\n]" "" before "${before}")
  set(anchors "")
  foreach(index 0 1)
    string(JSON naming ERROR_VARIABLE ignored MEMBER "${text}" signs ${index})
    string(JSON anchor ERROR_VARIABLE is_absent GET "${text}" signs ${naming} 0)
    if(NOT is_absent)
      string(APPEND anchors "\"${anchor}\",")
    endif()
  endforeach()
  string(APPEND outlines "{\"${name}\", \"${extends}\", \"${optional_prefix}\", {${before}}, "
    "{${anchors}}, R\"json(${text})json\"},\n")
endforeach()

file(CONFIGURE OUTPUT built_in_families.cpp @ONLY CONTENT [[
#include "families/built_in.h"

std::vector<weightcast::Outline> weightcast::built_in_outlines() { return {@outlines@}; }
]])
target_sources(weightcast PRIVATE ${PROJECT_BINARY_DIR}/built_in_families.cpp)
