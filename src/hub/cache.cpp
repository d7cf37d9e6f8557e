#include "hub/cache.h"

#include <utility>

#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/hidden.h"

namespace weightcast::hub {
namespace fs = std::filesystem;
namespace {

constexpr int tree_version = 1;

// The Cache Directory Tagging Standard, by which backup tools know what to skip.
constexpr std::string_view cache_tag = "Signature: 8a477f597d28d172789f06886806bc55\n";

fs::path folder_of(const Repository& repository) {
  const Address& address = repository.address;
  return repository.settings().cache /
         fmt::format("{}s--{}--{}", address.kind, address.owner, address.name);
}

fs::path ref_of(const Repository& repository) {
  return folder_of(repository) / "refs" / path_from_text(repository.revision());
}

bool has_size(const fs::path& path, std::uint64_t size) {
  const std::optional<io::FileState> state = io::state_of(path);
  return state && state->size == size;
}

/// Nothing if a hash is hidden, since whoever reads a saved listing trusts it for ever.
std::optional<Json> tree_of(const Listing& listing) {
  Json files = Json::object();
  for (const auto& [path, file] : listing) {
    if (file.hash.empty() || !(file.xet_hash.empty() || is_hash(file.xet_hash))) {
      return std::nullopt;
    }
    Json& entry = files[path] = {{"size", file.size}, {"blob_id", file.blob_id}};
    if (file.is_lfs) entry.update({{"lfs_sha256", file.hash}, {"lfs_size", file.size}});
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return Json{{"format_version", tree_version}, {"files", files}};
}

}  // namespace

std::string cached_commit(const Repository& repository) {
  if (is_hash(repository.revision())) return repository.revision();
  if (!io::state_of(ref_of(repository))) return "";
  std::string commit = io::read_text(ref_of(repository));
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  return is_hash(commit) ? commit : "";
}

Cache::Cache(const Repository& repository, std::string commit)
    : repository_(repository), folder_(folder_of(repository)), commit_(std::move(commit)) {}

fs::path Cache::entry(const RemoteFile& file) const {
  return snapshot() / path_from_text(file.path);
}

std::optional<fs::path> Cache::find(const RemoteFile& file) const {
  if (has_size(entry(file), file.size)) return entry(file);
  if (has_size(blob(file), file.size)) return blob(file);
  return std::nullopt;
}

std::optional<Listing> Cache::saved_listing() const try {
  if (!io::state_of(tree())) return std::nullopt;
  const Json saved = parse_json(io::read_text(tree()));
  if (saved.at("format_version") != tree_version) return std::nullopt;
  Listing listing;
  for (const auto& [path, entry] : saved.at("files").items()) {
    const bool is_lfs = !text_at(entry, "lfs_sha256").empty();
    add_checked(listing, {path, entry.at("size"), entry.at("blob_id"), is_lfs,
                          entry.at(is_lfs ? "lfs_sha256" : "blob_id"), text_at(entry, "xet_hash")});
  }
  return listing;
} catch (const std::exception&) {
  // The Hub can list it again.
  return std::nullopt;
}

Listing Cache::contents() const {
  Listing listing;
  if (!io::is_folder(snapshot())) return listing;
  for (const std::string& path : io::list_tree(snapshot())) {
    if (io::is_work_in_progress(path)) continue;
    if (const auto state = io::state_of(snapshot() / path_from_text(path))) {
      listing[path] = {path, state->size};
    }
  }
  return listing;
}

void Cache::remember(const Listing& listing, const Context& context) const try {
  if (!saved_listing()) {
    if (const std::optional<Json> saved = tree_of(listing)) {
      io::write_text(tree(), dump_json(*saved, 1));
    }
  }
  if (cached_commit(repository_) != commit_) io::write_text(ref_of(repository_), commit_);
} catch (const IoError& error) {
  // A cache that is only readable still serves.
  context.warn(fmt::format("{}, so offline use may not find this revision", error.what()));
}

Store::Slot Cache::slot_for(const RemoteFile& file) const {
  const fs::path& root = repository_.settings().cache;
  io::make_folders(folder_ / "snapshots");
  if (!io::exists(root / "CACHEDIR.TAG")) {
    io::sweep(root);
    io::write_text(root / "CACHEDIR.TAG", cache_tag);
  }
  return {root / ".locks" / folder_.filename() / (file.hash + ".lock"), blob(file), blob(file)};
}

void Cache::record(const RemoteFile& file, bool is_new) const {
  if (!is_new && has_size(entry(file), file.size)) return;
  io::link(entry(file), blob(file), repository_.settings().use_symlinks);
}

}  // namespace weightcast::hub
