#include "open/open_remote.h"

#include <set>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/graph/graph_file.h"
#include "hub/cache.h"
#include "hub/remote_folder.h"
#include "io/input.h"
#include "io/relay.h"
#include "open/folders/file_names.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Whether the weights beside a file, or those of its pipeline, would be misread without it.
bool explains_weights(const std::string& path, const std::set<std::string>& cached_folders) {
  static const Pattern config(
      R"(^(.*/)?(?:(?:adapter_|generation_)?config\.json|model_index\.json)$)");
  const auto folder = config.groups_in(path);
  return folder ? cached_folders.contains(std::string(folder->front()))
                : path.ends_with("/scheduler_config.json");
}

/// Offline, hides the files that are not cached, so that a cached format and variant are chosen. An
/// uncached config stays listed, so that reading it is an error and no default takes its place.
hub::Snapshot within_reach(const hub::Repository& repository, hub::Snapshot snapshot) {
  if (!snapshot.is_offline) return snapshot;
  const hub::Cache cache(repository, snapshot.commit);
  std::vector<std::string> absent;
  std::set<std::string> cached_folders;
  for (const auto& [path, file] : snapshot.files) {
    if (cache.holds(file)) {
      cached_folders.insert(path.substr(0, path.rfind('/') + 1));
    } else {
      absent.push_back(path);
    }
  }
  std::erase_if(absent, [&](const auto& path) { return explains_weights(path, cached_folders); });
  for (const std::string& path : absent) snapshot.files.erase(path);
  std::erase_if(absent, [&](const auto& path) { return !repository.address.contains(path); });
  if (!absent.empty()) snapshot.notes.add("offline, and without " + quote_some(absent));
  return snapshot;
}

}  // namespace

bool is_address(const fs::path& path) {
  const std::string text = path_text(path);
  if (hub::has_scheme(text)) return true;
  if (io::exists(path)) return false;
  const std::optional<hub::Address> address = hub::parse_short_address(text);
  if (!address || parse_file_name(address->name)) return false;
  return graphs::graph_format_by_name(path_text(path_from_text(address->name).extension())) ==
         nullptr;
}

void require_local(const fs::path& path, std::string_view verb) {
  if (!hub::has_scheme(path_text(path))) return;
  fail<UsageError>(
      "{} takes files on this machine; fetch {} first, with 'weightcast pull --to DIR'", verb,
      path_label(path));
}

bool is_from_folder(const Origin& origin) {
  const std::string file = origin.files.empty() ? "" : path_text(origin.files.front());
  if (!hub::has_scheme(file)) return io::is_folder(origin.path);
  return hub::parse_address(path_text(origin.path)).contains(hub::parse_address(file).path);
}

Model open_remote(const Opening& opening, const fs::path& address) {
  const std::string text = path_text(address);
  const OpenOptions& options = opening.options;
  // To a strict caller every warning is a fault in the model, which a slow network is not.
  Context network = opening.context;
  if (opening.strict) network.on_warning = nullptr;
  const io::AmbientContext ambient(network);

  const auto repository = std::make_shared<hub::Repository>(
      hub::parse_address(text, options.hub.revision), options.hub);
  const std::string root = repository->address.root();
  const hub::Snapshot snapshot = located(
      hub::has_scheme(text) ? root : fmt::format("{} (there is no {} here)", root, quote(text)),
      [&] { return within_reach(*repository, hub::find_snapshot(*repository, network)); });

  hub::RemoteFolder folder(repository, snapshot);
  const hub::Access bulk = options.no_cache ? hub::Access::stream : hub::Access::download;
  // Strict readers go through whole files for their checksums.
  if (opening.strict) folder.set_access(bulk);
  Model model = opening.among(folder).at(folder.target());
  folder.set_access(bulk);
  if (opening.strict) folder.check_cached_copies(opening.context);
  model.origin.notes.add_all(snapshot.notes);
  if (options.no_cache) {
    model.origin.notes.add(
        "a streamed file is checked against its hash only if all of it is read, in order");
  }
  return model;
}

std::vector<hub::RemoteFile> files_of_model(const std::shared_ptr<hub::Repository>& repository,
                                            const hub::Snapshot& snapshot,
                                            const OpenOptions& options, const Context& context) {
  const io::AmbientContext ambient(context);
  const hub::RemoteFolder folder(repository, within_reach(*repository, snapshot));
  Opening{.options = options, .context = context, .files = folder}.at(folder.target());
  return folder.opened();
}

}  // namespace weightcast
