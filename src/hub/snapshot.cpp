#include "hub/snapshot.h"

#include <set>

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/cache.h"
#include "hub/transport/url.h"

namespace weightcast::hub {
namespace {

/// Empty after the last page.
std::string next_page(const Response& response, const Client& client) {
  static const Pattern next(R"(<([^>]+)>\s*;\s*rel="?next)");
  const std::string links = response.header("link");
  const auto link = next.groups_in(links);
  return link ? client.on_endpoint(Url(response.url, std::string(link->front())).text) : "";
}

RemoteFile file_in(const Json& entry) {
  const bool is_lfs = entry.contains("lfs") && entry["lfs"].is_object();
  const Json& contents = is_lfs ? entry["lfs"] : entry;
  return {entry.at("path"), contents.at("size"), entry.at("oid"),
          is_lfs,           contents.at("oid"),  text_at(entry, "xetHash")};
}

Listing list(Repository& repository, const std::string& commit, const Context& context) {
  Listing listing;
  std::set<std::string> visited;
  for (std::string url = repository.api_url("tree", commit) + "?recursive=true"; !url.empty();) {
    if (!visited.insert(url).second) {
      fail<HubError>("the pages of its listing go round in a circle");
    }
    const Response response = repository.client.send({url}, context);
    understood([&] {
      for (const Json& entry : repository.json_of(response)) {
        if (entry.at("type") == "file") add_checked(listing, file_in(entry));
      }
    });
    url = next_page(response, repository.client);
  }
  return listing;
}

std::optional<Snapshot> cached_snapshot(const Repository& repository) {
  const std::string commit = cached_commit(repository);
  if (commit.empty() || repository.settings().force_download) return std::nullopt;
  const Cache cache(repository, commit);
  const Listing contents = cache.contents();
  if (contents.empty()) return std::nullopt;
  return Snapshot{commit, cache.saved_listing().value_or(contents), true};
}

Snapshot snapshot_at(Repository& repository, const std::string& commit, const Context& context) {
  std::optional<Listing> saved;
  if (!repository.settings().force_download) saved = Cache(repository, commit).saved_listing();
  return {commit, saved ? *std::move(saved) : list(repository, commit, context)};
}

}  // namespace

Snapshot find_snapshot(Repository& repository, const Context& context) {
  std::optional<Snapshot> cached = cached_snapshot(repository);
  if (repository.settings().offline) {
    if (cached) return *cached;
    fail<HubError>("offline mode is on, and the cache {} does not hold the revision {}",
                   path_label(repository.settings().cache), quote(repository.revision()));
  }
  const bool is_pinned = is_hash(repository.revision());
  Response response;
  try {
    if (is_pinned) return snapshot_at(repository, repository.revision(), context);
    response = repository.client.send({repository.api_url("revision")}, context);
    if (!response.ok()) repository.refuse(response);
  } catch (const HubError& error) {
    if (!cached || response.header("x-error-code") == "RevisionNotFound") throw;
    // A commit never changes, but a branch may have moved since it was cached.
    if (!is_pinned) {
      fail<HubError>("{}; --offline takes the cached copy, which may be older", error.what());
    }
    cached->notes.add(fmt::format("took the cached copy, because {}", error.what()));
    return *cached;
  }
  return snapshot_at(repository, commit_in(repository.json_of(response)), context);
}

std::string head_of(Repository& repository, const Context& context) {
  return commit_in(repository.ask({repository.api_url("revision")}, context));
}

Listing list_head(Repository& repository, const Context& context) {
  return list(repository, head_of(repository, context), context);
}

std::string commit_in(const Json& description) {
  std::string commit = text_at(description, "sha");
  if (!is_hash(commit)) fail<HubError>("the Hub gives {} as its commit", quote(commit));
  return commit;
}

}  // namespace weightcast::hub
