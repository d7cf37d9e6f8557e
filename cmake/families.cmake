# Compiles in every description of a family.
file(GLOB family_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/families/data/*.json)

set(descriptions "")
foreach(file IN LISTS family_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(REGEX REPLACE "\n *" "" text "${text}") # Indentation takes time to parse.
  string(APPEND descriptions "R\"json(${text})json\",\n")
endforeach()

file(CONFIGURE OUTPUT built_in_families.cpp @ONLY CONTENT [[
#include "families/built_in.h"

std::span<const std::string_view> weightcast::built_in_descriptions() {
  static constexpr std::string_view texts[]{@descriptions@};
  return texts;
}
]])
target_sources(weightcast PRIVATE ${PROJECT_BINARY_DIR}/built_in_families.cpp)
