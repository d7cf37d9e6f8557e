#include "convert/replacing.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/graph/graph_file.h"
#include "io/input.h"
#include "open/folders/rivals.h"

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

bool was_read(const fs::path& path, const Origin& source) {
  return std::ranges::any_of(source.files,
                             [&](const fs::path& file) { return io::is_same_file(file, path); });
}

bool is_read_from(const fs::path& folder, const Origin& source) {
  return std::ranges::any_of(source.files, [&](const fs::path& file) {
    return io::is_same_file(file.parent_path(), folder);
  });
}

}  // namespace

void plan_replacing(const fs::path& folder, const FileName& name, bool is_sharded,
                    const Origin& source, Plan& plan) {
  if (!folder.empty() && !io::is_folder(folder)) return;
  const bool is_source_folder = is_read_from(folder, source);
  std::vector<std::string> removed;
  for (const std::string& file : io::list_folder(folder)) {
    const std::optional<FileName> old = parse_file_name(file);
    if (!old || !old->same_set(name)) continue;
    const fs::path path = folder / path_from_text(file);
    // In a folder the user did not choose the name, and may have been reading another variant.
    if (plan.folder && is_source_folder && !old->is_index && !was_read(path, source)) {
      fail<UsageError>("{} was not read and would be replaced; write to another folder",
                       path_label(path));
    }
    if (!must_go(*old, is_sharded, plan)) continue;
    add_superseded(path, *old, plan.superseded);
    if (std::ranges::count(plan.files, path, &PlannedFile::path) == 0) removed.push_back(file);
  }
  if (!removed.empty()) {
    plan.notes.add("the new weights take the place of " + quote_some(removed) +
                   ", which --force deletes");
  }
}

void require_no_rivals(const Plan& plan, const Origin& source, bool is_same_model) {
  std::map<fs::path, std::vector<std::string>> new_names;
  for (const PlannedFile& file : plan.files) {
    new_names[file.path.parent_path()].push_back(path_text(file.path.filename()));
  }
  // A copy in another format or type may lie beside its source, since both hold the same model.
  const std::optional<FileName> read =
      parse_file_name(source.files.empty() ? "" : path_text(source.files.front().filename()));
  const auto replaces_other_weights = [&](const PlannedFile& file) {
    const std::optional<FileName> name = parse_file_name(path_text(file.path.filename()));
    return name && !name->is_index && io::exists(file.path) && !was_read(file.path, source);
  };
  const bool is_copy = is_same_model && read && read->has_usual_stem() &&
                       std::ranges::none_of(plan.files, replaces_other_weights);
  for (const auto& [folder, names] : new_names) {
    const bool is_loaded_whole =
        plan.folder ? io::is_folder(folder) : io::exists(folder / "config.json");
    if (!is_loaded_whole || (is_copy && is_read_from(folder, source))) continue;
    auto [same_set, rivals] = rivals_of(names, names_for_rivals(folder));
    for (const std::string& name : same_set) {
      const bool stays = std::ranges::count(plan.superseded, folder / path_from_text(name)) == 0;
      if (stays) rivals.push_back(name);
    }
    if (rivals.empty()) continue;
    fail<UsageError>(
        "{} also holds {}, which a loader would take in place of the new weights or apply on top "
        "of them; move that away, or write to another folder",
        path_label(folder.empty() ? "." : folder), quote_some(rivals));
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
