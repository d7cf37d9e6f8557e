# Compiles the descriptions of families in. A family follows the one that it extends, and later
# ones are tried first.
set(families
  denoiser joint-attention sd1 sd2 sdxl sdxl-refiner sd3 flux-like flux chroma flux2 hunyuan-video wan
  ltx-video qwen-image lumina2 z-image hidream auraflow cosmos sana krea2 ernie-image kandinsky5
  omnigen2 vae wan-vae clip language-model t5 umt5 llama qwen2 qwen3)

set(descriptions "")
foreach(family IN LISTS families)
  set(file ${PROJECT_SOURCE_DIR}/src/families/data/${family}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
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
