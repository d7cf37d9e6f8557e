#include "io/installed.h"

#include <algorithm>
#include <sstream>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

/// The names in a folder that match, ordered so that "3.11" comes before "3.9".
std::vector<fs::path> newest_first(const fs::path& folder, const Pattern& pattern) {
  std::vector<fs::path> paths = entries_of(folder);
  std::erase_if(
      paths, [&](const fs::path& path) { return !pattern.found_in(path_text(path.filename())); });
  std::ranges::sort(paths, std::greater{},
                    [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return paths;
}

}  // namespace

std::vector<fs::path> package_folders_in(const fs::path& environment) {
  std::vector<fs::path> folders = newest_first(environment / "lib", Pattern(R"(^python3\.\d+t?$)"));
  for (fs::path& folder : folders) folder /= "site-packages";
  return folders;
}

std::vector<fs::path> package_folders_of_python() {
  std::vector<fs::path> folders;
  std::istringstream lines(python_search_path());
  for (std::string line; std::getline(lines, line);) {
    // The working folder is on that list, and may be a stranger's download.
    const fs::path folder = path_from_text(line);
    if (folder.is_absolute() && is_folder(folder)) folders.push_back(folder);
  }
  return folders;
}

std::vector<fs::path> libraries_in(const fs::path& folder, std::string_view name) {
  return newest_first(folder, Pattern(library_file_pattern(name)));
}

}  // namespace weightcast::io
