// `pull`: picks a repository's files, with the shards and data that they need, and downloads them.

#include <algorithm>
#include <array>
#include <set>

#include "core/chunks.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/plain_folder.h"
#include "io/input.h"
#include "io/output/file_swap.h"
#include "io/relay.h"
#include "open/folders/file_names.h"
#include "open/open_remote.h"
#include "sharing/hub_rivals.h"
#include "sharing/path_filter.h"
#include "weightcast/hub.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// The extensions of graphs that keep their weights beside them under the same stem.
constexpr auto graph_weights = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{".xml", ".bin"}, {".pdmodel", ".pdiparams"}, {".pdiparams", ".pdmodel"}});

/// Whether `other` is of the same set of shards as `file`, or holds its graph's weights.
bool belong_together(const fs::path& file, const fs::path& other) {
  if (file.parent_path() != other.parent_path()) return false;
  for (const auto& [graph, weights] : graph_weights) {
    if (file.extension() == graph && other == fs::path(file).replace_extension(weights)) {
      return true;
    }
  }
  const auto [a, b] = std::pair(parse_file_name(path_text(file.filename())),
                                parse_file_name(path_text(other.filename())));
  const auto is_part = [](const FileName& name) { return name.is_index || name.shard > 0; };
  return a && b && a->same_set(*b) && is_part(*a) && is_part(*b);
}

/// The files in which an ONNX graph says that it has tensors. Those can lie at any depth of
/// subgraph, attribute or function, but each has the same protobuf entry: "location", then a name.
std::set<std::string> external_data_of(const ByteSource& graph, const Context& context) {
  constexpr std::string_view key = "\n\x08location\x12";
  constexpr std::uint64_t overlap = 1 << 15;
  std::set<std::string> names;
  for (const Range range : cut(graph.size(), 32 * default_chunk)) {
    context.throw_if_cancelled();
    const std::string bytes =
        graph.read_string(range.first, std::min(range.count + overlap, graph.size() - range.first));
    for (std::size_t at = bytes.find(key); at < range.count; at = bytes.find(key, at + 1)) {
      std::size_t start = at + key.size();
      if (start + 2 > bytes.size()) break;
      std::size_t length = static_cast<unsigned char>(bytes[start++]);
      if (length >= 128) length += 128 * (static_cast<unsigned char>(bytes[start++]) - 1U);
      names.insert(bytes.substr(start, length));
    }
  }
  return names;
}

class Puller {
 public:
  Puller(std::shared_ptr<hub::Repository> repository, const PullOptions& options,
         const Context& context)
      : repository_(std::move(repository)),
        options_(options),
        context_(context),
        snapshot_(located(root(), [&] { return hub::find_snapshot(*repository_, context); })),
        cache_(*repository_, snapshot_.commit),
        plain_(options.to, snapshot_.commit),
        filter_(options.include, options.exclude) {}

  Pulled run() {
    std::vector<hub::RemoteFile> files = candidates();
    std::erase_if(files, [&](const hub::RemoteFile& file) { return !filter_.takes(file.path); });
    if (files.empty()) fail<UsageError>("{}: no file is left to pull", root());
    filter_.warn_of_unused(context_);
    located(root(), [&] {
      const io::AmbientContext ambient(context_);
      if (io::is_folder(options_.to)) io::tidy(options_.to);
      const std::vector<std::string> stale = stale_files(files);
      bring(std::move(files));
      bring(data_of_graphs(brought_));
      if (!options_.to.empty()) plain_.release(brought_, stale);
      if (!stale.empty()) {
        snapshot_.notes.add("removed what the repository has dropped or replaced: " +
                            quote_some(stale));
      }
    });
    if (options_.to.empty() && !snapshot_.is_offline) cache_.remember(snapshot_.files, context_);
    const hub::Address& address = repository_->address;
    return {address.id(), snapshot_.commit,
            address.path.empty() ? folder() : folder() / path_from_text(address.path), results_,
            snapshot_.notes};
  }

 private:
  std::string root() const { return repository_->address.root(); }
  fs::path folder() const { return options_.to.empty() ? cache_.snapshot() : options_.to; }

  std::vector<hub::RemoteFile> candidates() const {
    if (options_.model_only || !options_.component.empty() || !options_.variant.empty()) {
      return files_of_model(repository_, snapshot_,
                            {.component = options_.component, .variant = options_.variant},
                            context_);
    }
    const std::string& named = repository_->address.path;
    const bool is_file = snapshot_.files.contains(named);
    std::vector<hub::RemoteFile> files;
    for (const auto& [path, file] : snapshot_.files) {
      if (path == named || repository_->address.contains(path) ||
          (is_file && belong_together(path_from_text(named), path_from_text(path)))) {
        files.push_back(file);
      }
    }
    if (files.empty() && !named.empty()) {
      fail<HubError>("{} has no file or folder {}", root(), quote(named));
    }
    return files;
  }

  std::vector<std::string> stale_files(const std::vector<hub::RemoteFile>& files) {
    if (options_.to.empty()) return {};
    const auto is_asked_for = [&](const std::string& path) {
      // Without a listing, the cache cannot tell what the repository has dropped.
      return !files.front().hash.empty() && repository_->address.contains(path) &&
             filter_.takes(path) &&
             (options_.component.empty() || path.starts_with(options_.component + "/"));
    };
    return stale_in_folder(plain_, *repository_, snapshot_, files, is_asked_for, context_);
  }

  std::vector<hub::RemoteFile> data_of_graphs(const std::vector<hub::RemoteFile>& pulled) {
    hub::Listing others = snapshot_.files;
    for (const hub::RemoteFile& file : pulled) others.erase(file.path);
    std::vector<hub::RemoteFile> data;
    for (const hub::RemoteFile& file : pulled) {
      if (others.empty() || !file.path.ends_with(".onnx")) continue;
      const SharedBytes graph = io::open_file(
          options_.to.empty() ? folder() / path_from_text(file.path) : plain_.location(file));
      const std::string beside = file.path.substr(0, file.path.rfind('/') + 1);
      for (const std::string& name : external_data_of(*graph, context_)) {
        const auto found = others.extract(beside + name.substr(name.starts_with("./") ? 2 : 0));
        if (found && !filter_.excludes(found.key())) data.push_back(found.mapped());
      }
    }
    return data;
  }

  void bring(std::vector<hub::RemoteFile> files) {
    const hub::Store* store = &cache_;
    if (!options_.to.empty()) {
      store = &plain_;
      for (hub::RemoteFile& file : files) {
        if (file.hash.empty()) hash_cached_copy(file);
        if (!options_.hub.force_download) plain_.check_replaceable(file, context_);
      }
    }
    const std::vector<HubFile> more =
        hub::download(*repository_, snapshot_, files, *store, context_);
    results_.insert(results_.end(), more.begin(), more.end());
    brought_.insert(brought_.end(), files.begin(), files.end());
  }

  /// Hashes the cached copy of a file, for a cache that has no listing to give the hash.
  void hash_cached_copy(hub::RemoteFile& file) const {
    const std::optional<fs::path> copy = cache_.find(file);
    if (!copy) return;
    file.is_lfs = true;
    const auto keep_going = [&](std::uint64_t /*bytes*/) { context_.throw_if_cancelled(); };
    file.hash = file.digest().add(*io::open_file(*copy), keep_going).finish();
  }

  std::shared_ptr<hub::Repository> repository_;
  const PullOptions& options_;
  const Context& context_;
  hub::Snapshot snapshot_;
  hub::Cache cache_;
  hub::PlainFolder plain_;
  PathFilter filter_;
  std::vector<hub::RemoteFile> brought_;
  std::vector<HubFile> results_;
};

}  // namespace

Pulled pull(std::string_view address, const PullOptions& options, const Context& context) {
  const hub::Address place = hub::parse_address(address, options.hub.revision);
  if (place.owner.empty()) {
    fail<UsageError>("{} lacks its owner, as in google/flan-t5-small", quote(address));
  }
  return Puller(std::make_shared<hub::Repository>(place, options.hub), options, context).run();
}

}  // namespace weightcast
