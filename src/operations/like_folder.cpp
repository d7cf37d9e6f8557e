#include "operations/like_folder.h"

#include "core/fail.h"
#include "core/pattern.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "io/input.h"
#include "operations/file_names.h"
#include "operations/open_remote.h"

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

/// By what they are, since repositories also hold pictures and weights of any kind.
std::vector<hub::RemoteFile> side_files_in(const hub::Listing& listing,
                                           const hub::Address& folder) {
  static const Pattern name(
      R"(^([^./][^/]*/)?([^./][^/]*\.(?:json|txt|model|tiktoken|jinja|py))$)");
  // Twice the largest tokenizers.
  constexpr std::uint64_t largest = std::uint64_t{64} << 20;
  std::vector<hub::RemoteFile> files;
  for (const auto& [path, file] : listing) {
    if (!folder.contains(path) || file.size > largest) continue;
    const auto parts = name.groups_in(
        std::string_view(path).substr(folder.path.empty() ? 0 : folder.path.size() + 1));
    if (parts && !parse_file_name(parts->back())) files.push_back(file);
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

SideFiles read_like_folder(const fs::path& like, const Context& context) {
  const fs::path folder = fetch_like_folder(like, {}, context);
  if (!io::is_folder(folder)) fail<UsageError>("--like {} is not a folder", path_label(folder));
  SideFiles result;
  add_files(folder, {}, result);
  return result;
}

}  // namespace weightcast
