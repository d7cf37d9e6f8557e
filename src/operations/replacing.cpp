#include "operations/replacing.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text.h"
#include "formats/graph/graph_file.h"
#include "io/input.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// An older single file would be loaded in place of new shards, and older shards could mix with
/// new ones. But one file that was named outright replaces nothing but itself.
bool must_go(const FileName& old, bool is_sharded, const Plan& plan) {
  return is_sharded || (plan.folder && (old.is_index || old.shard > 0));
}

/// Indexes go first, so that no half-deleted set can be opened.
void add_superseded(const fs::path& path, const FileName& old, std::vector<fs::path>& paths) {
  paths.insert(old.is_index ? paths.begin() : paths.end(), path);
}

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a.empty() ? "." : a, b.empty() ? "." : b, ignored);
}

void plan_replacing(const fs::path& folder, const FileName& name, bool is_sharded,
                    const Origin& source, Plan& plan, const Context& context) {
  if (!folder.empty() && !io::is_folder(folder)) return;
  const bool is_source_folder = std::ranges::any_of(
      source.files, [&](const fs::path& file) { return is_same_file(file.parent_path(), folder); });
  std::vector<std::string> rivals;
  std::vector<std::string> removed;
  for (const std::string& file : io::list_folder(folder)) {
    const std::optional<FileName> old = parse_file_name(file);
    if (!old) continue;
    const fs::path path = folder / path_from_text(file);
    if (!old->same_set(name)) {
      if (plan.folder && old->has_usual_stem() && old->variant().empty()) rivals.push_back(file);
      continue;
    }
    // In a folder the user did not choose the name, and may have been reading another variant.
    const auto is_this = [&](const fs::path& read) { return is_same_file(read, path); };
    if (plan.folder && is_source_folder && !old->is_index &&
        std::ranges::none_of(source.files, is_this)) {
      fail<UsageError>("{} was not read and would be replaced; write to another folder",
                       path_label(path));
    }
    if (!must_go(*old, is_sharded, plan)) continue;
    add_superseded(path, *old, plan.superseded);
    if (std::ranges::count(plan.files, path, &PlannedFile::path) == 0) removed.push_back(file);
  }
  if (!removed.empty()) {
    plan.notes.push_back("the new weights take the place of " + quote_some(removed) +
                         ", which --force deletes");
  }
  if (!rivals.empty() && plan.force) {
    context.warn(
        fmt::format("{} also holds {}, which a loader may take in place of the new weights",
                    path_label(folder), quote_some(rivals)));
  }
}

std::vector<fs::path> superseded_now(const Plan& plan) {
  if (graphs::graph_format_by_name(plan.format) != nullptr) return plan.superseded;
  std::set<std::size_t> with_weights;
  for (const PlannedTensor& tensor : plan.tensors) with_weights.insert(tensor.file);
  std::vector<fs::path> paths = plan.superseded;
  for (const std::size_t index : with_weights) {
    const fs::path folder = plan.files[index].path.parent_path();
    const auto name = parse_file_name(path_text(plan.files[index].path.filename()));
    const bool is_sharded = name && name->shards > 1 && with_weights.size() > 1;
    if (!name || name->shard > 1 || (!folder.empty() && !io::is_folder(folder))) continue;
    for (const std::string& file : io::list_folder(folder)) {
      const std::optional<FileName> old = parse_file_name(file);
      const fs::path path = folder / path_from_text(file);
      if (old && old->same_set(*name) && must_go(*old, is_sharded, plan) &&
          std::ranges::count(paths, path) == 0) {
        add_superseded(path, *old, paths);
      }
    }
  }
  return paths;
}

}  // namespace weightcast
