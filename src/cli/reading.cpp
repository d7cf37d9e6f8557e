#include "cli/reading.h"

#include "core/text/text.h"

namespace weightcast::cli {

std::string name_for_the_record(const std::string& path) {
  const std::filesystem::path normal = path_from_text(path).lexically_normal();
  return path_text((normal.has_filename() ? normal : normal.parent_path()).filename());
}

}  // namespace weightcast::cli
