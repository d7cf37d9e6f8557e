#include "memory_files.h"

#include <set>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::fuzz {
namespace fs = std::filesystem;

MemoryFiles::MemoryFiles(std::string_view input) {
  constexpr std::string_view cut = "\n--8<-- ";
  // Only what a real folder could list.
  static const Pattern possible(R"(^([\w-][\w.-]{0,80}/){0,3}[\w-][\w.-]{0,80}$)");
  std::string_view name = "model";
  while (true) {
    const std::size_t end = input.find(cut);
    if (end != 0 && possible.found_in(name)) {
      files_.emplace(folder / name, memory_source(input.substr(0, end)));
      if (first_.empty()) first_ = folder / name;
    }
    const std::size_t line_end = end == std::string_view::npos ? end : input.find('\n', end + 1);
    if (line_end == std::string_view::npos) return;
    name = input.substr(end + cut.size(), line_end - end - cut.size());
    input.remove_prefix(line_end + 1);
  }
}

std::vector<std::string> MemoryFiles::list(const fs::path& parent) const {
  const std::string prefix = (parent / "").string();
  std::set<std::string> names;
  for (const auto& [path, bytes] : files_) {
    const std::string text = path.string();
    if (!text.starts_with(prefix)) continue;
    names.insert(text.substr(prefix.size(), text.find('/', prefix.size()) - prefix.size()));
  }
  return {names.begin(), names.end()};
}

SharedBytes MemoryFiles::open(const fs::path& path) const {
  if (!is_file(path)) fail<IoError>("cannot open {}", path_label(path));
  return files_.at(path);
}

}  // namespace weightcast::fuzz
