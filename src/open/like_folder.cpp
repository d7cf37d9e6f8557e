#include "open/like_folder.h"

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "io/confined.h"
#include "io/input.h"
#include "io/inputs.h"
#include "io/watched.h"
#include "open/folders/file_names.h"
#include "open/folders/side_file_walk.h"
#include "open/open_remote.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Takes only the kinds of file that loaders read, since repositories also hold pictures and
/// weights.
std::vector<hub::RemoteFile> side_files_in(const hub::Listing& listing,
                                           const hub::Address& folder) {
  static const Pattern name(R"(^([^./][^/]*/)?([^./][^/]*)$)");
  // This is twice the size of the largest tokenizer files.
  constexpr std::uint64_t largest = std::uint64_t{64} << 20;
  std::vector<hub::RemoteFile> files;
  for (const auto& [path, file] : listing) {
    if (!folder.contains(path) || file.size > largest) continue;
    const auto parts = name.groups_in(
        std::string_view(path).substr(folder.path.empty() ? 0 : folder.path.size() + 1));
    if (parts && is_read_by_loaders(parts->back()) && !parse_file_name(parts->back())) {
      files.push_back(file);
    }
  }
  return files;
}

fs::path fetch_side_files(hub::Repository& repository, const Context& context) {
  const hub::Snapshot snapshot = hub::find_snapshot(repository, context);
  for (const std::string& note : snapshot.notes) context.warn("--like: " + note);
  const std::vector<hub::RemoteFile> files = side_files_in(snapshot.files, repository.address);
  if (files.empty()) fail<UsageError>("it is not a folder with configs or a tokenizer");
  const hub::Cache cache(repository, snapshot.commit);
  hub::download(repository, snapshot, files, cache, context);
  if (!snapshot.is_offline) cache.remember(snapshot.files, context);
  return cache.snapshot() / path_from_text(repository.address.path);
}

}  // namespace

fs::path fetch_like_folder(const fs::path& like, const HubOptions& options,
                           const Context& context) {
  if (!is_address(like)) return like;
  hub::Repository repository(hub::parse_address(path_text(like), options.revision), options);
  return located("--like " + path_label(like),
                 [&] { return fetch_side_files(repository, context); });
}

void spare_like_folder(const fs::path& like, const fs::path& main_input) {
  if (!io::is_folder(like) || (!main_input.empty() && io::is_same_file(like, main_input))) return;
  const io::WatchedFiles files(like);
  const bool is_pipeline = files.exists(like / "model_index.json");
  // Weights under names of their own, and models in subfolders, may be earlier outputs.
  const auto is_its_own = [&](const fs::path& place) {
    if (files.is_folder(like / place)) {
      return is_pipeline && !files.exists(like / place / "model_index.json");
    }
    const std::optional<FileName> name = parse_file_name(path_text(place.filename()));
    return !name || name->has_usual_stem();
  };
  std::vector<fs::path> paths;
  for (const SideFile& file : side_files_under(files, like, is_its_own)) {
    paths.push_back(like / file.path);
  }
  io::spare(paths);
}

SideFiles read_like_folder(const fs::path& like, const Context& context) {
  const fs::path folder = fetch_like_folder(like, {}, context);
  if (!io::is_folder(folder)) fail<UsageError>("--like {} is not a folder", path_label(folder));
  const io::WatchedFiles watched(folder);
  // The folder may hold no weights, so its config stands in for them in deciding where links may
  // lead.
  const fs::path index = folder / "model_index.json";
  const fs::path config = io::exists(index) ? index : folder / "config.json";
  const io::ConfinedFiles files(watched, folder, config);
  SideFiles found{side_files_under(files, folder, [](const fs::path& place) {
    const bool is_near = !place.parent_path().has_parent_path();
    return is_near && !parse_file_name(path_text(place.filename()));
  })};
  for (const std::string& note : watched.notes()) context.warn("--like: " + note);
  return found;
}

}  // namespace weightcast
