// FileSwap works in a hidden folder:
//
// .weightcast-ID.replacing/new         the new files, until each is put in place
//                         /old         the old files that have been set aside
//                         /replaced    "old", renamed once it has them all
//                         /undone      an empty file, if a failed job could not rename that back
//
// Renaming "old" to "replaced" decides whether a killed job is undone or finished. Either way,
// recovery only moves files out of the hidden folder to free names, so it needs no journal.

#include "io/output/file_swap.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/lock.h"
#include "io/output/stand_in.h"
#include "io/relay.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view replacing_ending = ".replacing";

std::optional<fs::path> missing_files_in(const fs::path& work) {
  fs::path part = work / "old";
  if (io::exists(work / "replaced")) {
    part = work / (io::exists(work / "undone") ? "replaced" : "new");
  }
  const bool has_files = type_of(part) == fs::file_type::directory && !list_tree(part).empty();
  return has_files ? std::optional(part) : std::nullopt;
}

void put_back_missing(const fs::path& work) {
  const std::optional<fs::path> part = missing_files_in(work);
  if (!part) return;
  const fs::path folder = work.parent_path();
  const std::vector<std::string> names = list_tree(*part);
  for (const std::string& name : names) {
    const fs::path place = path_from_text(name);
    if (io::exists(folder / place) || link_on_the_way(folder, place)) {
      fail<IoError>("{} is in the way", path_label(folder / place));
    }
  }
  for (const std::string& name : names) {
    move_file(*part / path_from_text(name), folder / path_from_text(name), false);
  }
  sync_folder(folder);
}

void sync_folders_of(const fs::path& top, const std::vector<fs::path>& names) {
  std::set<fs::path> folders{top};
  for (const fs::path& name : names) folders.insert(top / name.parent_path());
  for (const fs::path& folder : folders) sync_folder(folder);
}

/// From and to, in the order in which they were made.
using Moves = std::vector<std::pair<fs::path, fs::path>>;

/// Reverses the moves, and returns the folder's state in words, for the error. A disk that refuses
/// renames may still delete, so then the new files go, and the next job puts the old ones back.
std::string undo_moves(const Moves& moves, const fs::path& work, const fs::path& folder) try {
  for (const auto& [from, to] : std::views::reverse(moves)) move_file(to, from, false);
  return "left " + path_label(folder) + " as it was";
} catch (const IoError&) {
  if (Descriptor(work / "undone", OpenTo::create).is_open()) {
    sync_folder(work);
    for (const auto& [from, to] : moves) {
      if (lies_in(from, work / "new")) remove_tree(to);
    }
    remove_tree(work / "new");
  }
  return fmt::format("{} lacks the files in {}, which the next run that writes there puts back",
                     path_label(folder), path_label(missing_files_in(work).value_or(work)));
}

}  // namespace

FileSwap::FileSwap(fs::path folder)
    : folder_(std::move(folder)), work_(folder_, replacing_ending) {}

FileSwap::~FileSwap() {
  try {
    if (!missing_files_in(work_.path())) work_.remove();
  } catch (const IoError&) {  // NOLINT(bugprone-empty-catch): the next job looks again.
  }
}

fs::path FileSwap::add(const fs::path& name) {
  added_.push_back(name);
  fs::path staged = work_.path() / "new" / name;
  make_folders(staged.parent_path());
  return staged;
}

std::vector<fs::path> FileSwap::leaving() const {
  std::vector<fs::path> names = removed_;
  names.insert(names.end(), added_.rbegin(), added_.rend());
  return names;
}

void FileSwap::commit_unseen() const {
  const std::vector<fs::path> names = leaving();
  StandIn stand_in(folder_, {names.begin(), names.end()}, work_.path() / "new");
  try {
    commit_in(stand_in.original());
  } catch (const IoError&) {
    // The twin is the finished output, and others may have seen it already.
    if (!stand_in.stay()) throw;
  }
}

void FileSwap::commit_in(const fs::path& folder) const {
  const fs::path work = folder / work_.path().filename();
  Moves moved;
  const auto move = [&](const fs::path& from, const fs::path& to) {
    move_file(from, to, false);
    moved.emplace_back(from, to);
  };
  try {
    sync_folders_of(work / "new", added_);
    make_folders(work / "old");
    for (const fs::path& name : leaving()) {
      if (type_of(folder / name) == fs::file_type::directory) fail_exists(folder_ / name);
      if (io::exists(folder / name)) move(folder / name, work / "old" / name);
    }
    sync_folders_of(folder, leaving());
    move(work / "old", work / "replaced");
    sync_folder(work);
    for (const fs::path& name : added_) move(work / "new" / name, folder / name);
    sync_folders_of(folder, added_);
  } catch (Error& error) {
    error.locate(undo_moves(moved, work, folder_));
    throw;
  }
}

void require_no_files_missing(const fs::path& folder) {
  for (const fs::path& work : hidden_folders_in(folder, replacing_ending)) {
    if (is_denied_listing(work)) {
      fail<FormatError>(
          "another user's run that was replacing files in {} was interrupted, or is still at it; "
          "see {}",
          path_label(folder), path_label(work));
    }
    const std::optional<fs::path> part = missing_files_in(work);
    const auto is_absent = [&](const std::string& name) {
      return !io::exists(folder / path_from_text(name));
    };
    if (part && std::ranges::any_of(list_tree(*part), is_absent)) {
      fail<FormatError>(
          "a run that was replacing files in {0} was interrupted, or is still at it. Nothing is "
          "lost: move the files in {1} to {0}, as the next run that writes there will. "
          "If you have put a whole model there since, delete {2}",
          path_label(folder), path_label(*part), path_label(work));
    }
  }
}

void finish_replacements(const fs::path& folder) {
  for (HiddenFolder& work : HiddenFolder::abandoned_in(folder, replacing_ending)) {
    try {
      put_back_missing(work.path());
      work.remove();
    } catch (const IoError& error) {
      AmbientContext::get().warn(
          fmt::format("{} has files of an interrupted run, which cannot be put back: {}",
                      path_label(work.path()), error.what()));
    }
  }
}

void tidy(const fs::path& folder) {
  if (!hidden_folders_in(folder, replacing_ending).empty()) {
    const FolderLock lock(folder);
    finish_replacements(folder);
  }
  sweep(folder);
  // A folder's stand-in lies beside it.
  StandIn::sweep(folder);
  std::error_code ignored;
  StandIn::sweep(fs::canonical(folder, ignored).parent_path());
}

}  // namespace weightcast::io
