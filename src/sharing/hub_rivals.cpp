#include "sharing/hub_rivals.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "hub/cache.h"
#include "io/input.h"
#include "open/folders/file_names.h"
#include "open/folders/rivals.h"

namespace weightcast {
namespace {

using FileList = std::vector<std::string>;

/// The folder, with its slash unless it is the top, and the name.
std::pair<std::string, std::string> folder_and_name(const std::string& path) {
  const std::size_t start = path.rfind('/') + 1;
  return {path.substr(0, start), path.substr(start)};
}

/// The weight files that come to one folder.
struct Arrival {
  FileList names;
  /// False if all of them are there already.
  bool changes_weights = false;
};

void add_arrival(std::map<std::string, Arrival>& arrivals, const std::string& path, bool is_new) {
  const auto [folder, name] = folder_and_name(path);
  Arrival& arrival = arrivals[folder];
  arrival.names.push_back(name);
  arrival.changes_weights |= is_new && parse_file_name(name).has_value();
}

/// What some files hold of one set of weights.
struct SetMembers {
  bool has_single_file = false;
  /// By the count of shards in their names.
  std::map<std::size_t, std::set<std::size_t>> shards;
};

std::map<std::string, SetMembers> members_by_set(const FileList& files) {
  std::map<std::string, SetMembers> sets;
  for (const std::string& file : files) {
    const std::optional<FileName> name = parse_file_name(file);
    if (!name || name->is_index) continue;
    SetMembers& set = sets[name->base + name->extension];
    set.has_single_file |= name->shard == 0;
    if (name->shard > 0) set.shards[name->shards].insert(name->shard);
  }
  return sets;
}

/// Like `rivals_of`, but shards may be pushed a few at a time. Earlier shards of the same set stay,
/// and the files that the set replaces are deleted without asking only once the set is complete.
Rivals rivals_of_push(const FileList& sent, const FileList& present) {
  Rivals rivals = rivals_of(sent, present);
  std::map<std::string, SetMembers> new_sets = members_by_set(sent);
  std::map<std::string, SetMembers> old_sets = members_by_set(present);
  for (auto& [set, members] : new_sets) {
    for (auto& [count, numbers] : members.shards) numbers.merge(old_sets[set].shards[count]);
  }
  for (const std::string& file : std::exchange(rivals.same_set, {})) {
    const FileName old = parse_file_name(file).value_or(FileName());
    const SetMembers& set = new_sets[old.base + old.extension];
    const bool is_fellow =
        old.is_index || set.shards.contains(old.shards) || (old.shard > 0 && set.shards.empty());
    if (is_fellow && !set.has_single_file) continue;
    const bool is_whole =
        set.has_single_file || std::ranges::any_of(set.shards, [](const auto& entry) {
          return entry.second.size() == entry.first;
        });
    (is_whole ? rivals.same_set : rivals.others).push_back(file);
  }
  return rivals;
}

/// Tells whether a commit belongs to this repository. A download's record names only its commit,
/// and one folder can hold files from several repositories.
class OwnCommits {
 public:
  OwnCommits(hub::Repository& repository, const hub::Snapshot& snapshot, const Context& context)
      : repository_(repository), snapshot_(snapshot), context_(context) {}

  bool contain(const std::string& commit) {
    const auto [entry, is_new] = answers_.try_emplace(commit, false);
    if (is_new && hub::is_hash(commit)) {
      entry->second =
          commit == snapshot_.commit || io::exists(hub::Cache(repository_, commit).snapshot()) ||
          (!snapshot_.is_offline &&
           hub::look_up(repository_, repository_.api_url("revision", commit), context_));
    }
    return entry->second;
  }

 private:
  hub::Repository& repository_;
  const hub::Snapshot& snapshot_;
  const Context& context_;
  std::map<std::string, bool> answers_;
};

}  // namespace

FileList stale_in_repository(hub::Repository& repository, std::span<const hub::Upload> uploads,
                             const std::string& choice, const Context& context) {
  std::map<std::string, Arrival> arrivals;
  for (const hub::Upload& upload : uploads) {
    if (!upload.is_ignored) add_arrival(arrivals, upload.path, upload.must_go());
  }
  std::map<std::string, FileList> present;
  for (const auto& [path, file] : hub::list_head(repository, context)) {
    const auto [folder, name] = folder_and_name(path);
    present[folder].push_back(name);
    if (folder == nested_model) present[""].push_back(path);
  }
  FileList stale;
  FileList doubtful;
  for (const auto& [folder, arrival] : arrivals) {
    const Rivals rivals = rivals_of_push(arrival.names, present[folder]);
    for (const std::string& name : rivals.same_set) stale.push_back(folder + name);
    if (choice == "keep" || (choice.empty() && !arrival.changes_weights)) continue;
    for (const std::string& name : rivals.others) {
      (choice == "delete" ? stale : doubtful).push_back(folder + name);
    }
  }
  if (!doubtful.empty()) {
    fail<UsageError>(
        "loaders could take its {} in place of the new weights, or apply it to them, so nothing "
        "was sent; pass --rivals delete, or --rivals keep if they belong to this same model",
        quote_some(doubtful));
  }
  return stale;
}

FileList stale_in_folder(const hub::PlainFolder& folder, hub::Repository& repository,
                         const hub::Snapshot& snapshot, std::span<const hub::RemoteFile> files,
                         const std::function<bool(const std::string& path)>& is_asked_for,
                         const Context& context) {
  OwnCommits own_commits(repository, snapshot, context);
  const auto can_be_fetched_again = [&](const std::string& path) {
    return own_commits.contain(folder.commit_of(path)) && folder.is_as_downloaded(path, context);
  };
  std::set<std::string> stale;
  for (const std::string& path : folder.downloads()) {
    if (!snapshot.files.contains(path) && is_asked_for(path) && can_be_fetched_again(path)) {
      stale.insert(path);
    }
  }

  std::map<std::string, Arrival> arrivals;
  for (const hub::RemoteFile& file : files) {
    add_arrival(arrivals, file.path, !folder.is_in_place(file));
  }
  FileList in_the_way;
  const auto settle = [&](const std::string& path, bool is_forced) {
    const auto listed = snapshot.files.find(path);
    if (stale.contains(path) ||
        (listed != snapshot.files.end() && folder.is_current(listed->second, context))) {
      return;
    }
    if (is_forced || can_be_fetched_again(path)) {
      stale.insert(path);
    } else {
      in_the_way.push_back(path);
    }
  };
  for (const auto& [inner, arrival] : arrivals) {
    const std::filesystem::path place = folder.target(inner);
    if (!arrival.changes_weights || !io::is_folder(place)) continue;
    const Rivals rivals = rivals_of(arrival.names, names_for_rivals(place));
    for (const std::string& name : rivals.same_set) {
      settle(inner + name, repository.settings().force_download);
    }
    for (const std::string& name : rivals.others) settle(inner + name, false);
  }
  if (!in_the_way.empty()) {
    fail<UsageError>(
        "{} has {}, which loaders could take in place of the new weights, or apply to them; move "
        "that away, or pull --to another folder",
        path_label(folder.target("")), quote_some(in_the_way));
  }
  return {stale.begin(), stale.end()};
}

}  // namespace weightcast
