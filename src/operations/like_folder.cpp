#include "operations/like_folder.h"

#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "io/input.h"
#include "operations/file_names.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

void add_files(const fs::path& root, const fs::path& relative, SideFiles& result) {
  for (const std::string& name : io::list_folder(root / relative)) {
    const fs::path path = relative / path_from_text(name);
    if (name.starts_with('.') || parse_file_name(name)) continue;
    if (!io::is_folder(root / path)) {
      result.files.push_back({path, byte_tensor(io::lazy_file(root / path))});
    } else if (relative.empty()) {
      add_files(root, path, result);
    }
  }
}

}  // namespace

SideFiles read_like_folder(const fs::path& folder) {
  if (!io::is_folder(folder)) fail<UsageError>("--like {} is not a folder", path_label(folder));
  SideFiles result;
  add_files(folder, {}, result);
  return result;
}

}  // namespace weightcast
