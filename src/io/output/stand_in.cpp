// StandIn works in a hidden folder beside the one that it hides:
//
// .weightcast-ID.stand-in/folder    the twin or, between the two exchanges, the folder itself
//                        /spares    one more link to every file that either is known to hold
//
// So a file under "folder" that has no other link was put there by another program, and is kept.

#include "io/output/stand_in.h"

#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/relay.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view stand_in_ending = ".stand-in";
constexpr std::string_view twin_name = "folder";

/// A folder with more in it is not just a model's, and is better left where it is.
constexpr std::size_t most_entries = 2000;

FileStatus status_of(const fs::path& path) {
  const FileStatus status = entry_status(path);
  fail_on(status.error, "open", path);
  return status;
}

void add_link(const fs::path& from, const fs::path& to) {
  fail_on(hard_link(from, to), "create", to);
}

void remove_unless_needed(HiddenFolder& hidden) {
  const fs::path folder = hidden.path() / twin_name;
  if (type_of(folder) == fs::file_type::directory) {
    for (const std::string& name : list_tree(folder)) {
      const fs::path path = folder / path_from_text(name);
      const FileStatus status = status_of(path);
      if (status.hard_links == 1 && status.size > 0) {
        fail<IoError>("{} was written by another program and has no other copy; move or delete it",
                      path_label(path));
      }
    }
  }
  remove_tree(folder);
  if (!io::exists(folder)) hidden.remove();
}

}  // namespace

StandIn::StandIn(const fs::path& folder, std::set<fs::path> leaving, const fs::path& arriving)
    : original_(folder) {
  std::error_code error;
  folder_ = fs::canonical(folder, error);
  // A folder that holds the working folder stays in view, or a kill would strand the user's shell.
  if (error || lies_in(fs::current_path(error), folder_)) return;
  try {
    hidden_.emplace(folder_.parent_path(), stand_in_ending);
    twin_ = hidden_->path() / twin_name;
    spares_ = hidden_->path() / "spares";
    make_folders(spares_);
    leaving.insert(arriving.parent_path().filename());
    mirror(folder_, {}, leaving);
    mirror(arriving, {}, {});
    if (exchange_folders(folder_, twin_)) original_ = twin_;
  } catch (const IoError&) {  // NOLINT(bugprone-empty-catch): the folder stays in view.
  }
}

// If the folder cannot come back, its twin serves. What is left here, the next job sweeps.
StandIn::~StandIn() {
  if (!hidden_) return;
  try {
    if (original_ == twin_ && exchange_folders(folder_, twin_)) hand_over_strays();
    sync_folder(folder_.parent_path());
    remove_unless_needed(*hidden_);
  } catch (const IoError&) {  // NOLINT(bugprone-empty-catch)
  }
}

bool StandIn::stay() { return hidden_ && std::exchange(original_, folder_) == twin_; }

void StandIn::mirror(const fs::path& top, const fs::path& relative,
                     const std::set<fs::path>& left_out) {
  const fs::path twin = twin_ / relative;
  const bool is_new = type_of(twin) != fs::file_type::directory;
  if (is_new) fail_on(make_private_folder(twin), "create", twin);
  for (const std::string& name : list_folder(top / relative)) {
    if (++entries_ > most_entries) throw IoError("the folder holds too much");
    const fs::path place = relative / path_from_text(name);
    const FileStatus status = status_of(top / place);
    if (status.is_folder) {
      if (!left_out.contains(place)) mirror(top, place, left_out);
      continue;
    }
    add_link(top / place, spares_ / std::to_string(entries_));
    if (left_out.contains(place)) continue;
    add_link(top / place, twin_ / place);
    linked_[place] = status.identity;
  }
  const FileStatus own = status_of(top / relative);
  if (is_new) fail_on(set_ownership(twin, own.ownership), "create", twin);
  sync_folder(twin);
}

/// Moves into the folder what other programs wrote in the twin while it had the folder's name.
void StandIn::hand_over_strays() const {
  for (const std::string& name : list_tree(twin_)) {
    const fs::path place = path_from_text(name);
    const auto known = linked_.find(place);
    if (known != linked_.end() && known->second == status_of(twin_ / place).identity) continue;
    move_file(twin_ / place, folder_ / place, true);
  }
}

void StandIn::sweep(const fs::path& parent) {
  for (HiddenFolder& left : HiddenFolder::abandoned_in(parent, stand_in_ending)) {
    try {
      remove_unless_needed(left);
    } catch (const IoError& error) {
      AmbientContext::get().warn(error.what());
    }
  }
}

}  // namespace weightcast::io
