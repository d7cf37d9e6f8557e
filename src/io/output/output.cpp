#include "io/output/output.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/files.h"
#include "io/input.h"
#include "io/inputs.h"
#include "io/output/file_swap.h"
#include "io/output/lock.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

bool makes_folder(const Destination& destination) {
  return !destination.folder.empty() && !is_folder(destination.folder);
}

/// The existing folder in which the output will appear.
fs::path home_of(const Destination& destination) {
  if (destination.folder.empty()) return parent_of(destination.files.front().path);
  return makes_folder(destination) ? parent_of(destination.folder) : destination.folder;
}

void check_file(const Destination& destination, const fs::path& path) {
  const fs::path top = destination.folder.empty() ? home_of(destination) : destination.folder;
  if (!lies_in(path, top)) fail<IoError>("{} is not inside {}", path_label(path), path_label(top));
  if (const auto link = link_on_the_way(top, path.lexically_relative(top))) {
    fail<IoError>("{} is a link, so writing in it would change files outside the output; remove it",
                  path_label(*link));
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status)) {
    fail<IoError>("{} is a folder; end it with / to write into it", path_label(path));
  }
  if (fs::is_other(status)) {
    fail<IoError>("cannot write {}: it is not a regular file", path_label(path));
  }
  const fs::path parent = parent_of(path);
  if (is_folder(parent)) fail_on(check_writable(parent), "write in", parent);
  if (!destination.replace && io::exists(path)) fail_exists(path);
}

/// A new disk has a lost+found.
bool counts_as_empty(const fs::path& folder) {
  return std::ranges::all_of(list_folder(folder), [](const std::string& name) {
    return is_work_in_progress(name) || name == "lost+found";
  });
}

/// A job that writes one component takes turns with those that write the whole pipeline.
std::optional<FolderLock> lock_pipeline_around(const fs::path& folder) {
  const fs::path pipeline = local_files().real_path(folder).parent_path();
  if (!io::exists(pipeline / "model_index.json") || check_writable(pipeline) ||
      !pipeline.has_relative_path()) {
    return std::nullopt;
  }
  return std::optional<FolderLock>(std::in_place, pipeline);
}

}  // namespace

void check(const Destination& destination) {
  const fs::path home = home_of(destination);
  if (!is_folder(home)) fail<IoError>("the output's folder {} does not exist", path_label(home));
  fail_on(check_writable(home), "write in", home);
  if (JobInputs* inputs = Ambient<JobInputs>::get()) inputs->check(destination);
  if (makes_folder(destination)) {
    if (io::exists(destination.folder)) {
      fail<IoError>("{} exists and is not a folder", path_label(destination.folder));
    }
  } else if (!destination.folder.empty() && !destination.replace && !counts_as_empty(home)) {
    fail<IoError>("the folder {} is not empty; pass --force to write into it", path_label(home));
  }
  for (const Destination::File& file : destination.files) check_file(destination, file.path);
  if (destination.replace) return;
  for (const fs::path& path : destination.superseded()) fail_exists(path);
}

Output::Output(Destination destination) : destination_(std::move(destination)) {
  const fs::path home = home_of(destination_);
  tidy(home);
  // A killed run may have left its files beside a folder that it had yet to make.
  if (!destination_.folder.empty()) sweep(destination_.folder / "..");
  check(destination_);
  for (const Destination::File& file : destination_.files) {
    StagedFile& staged =
        files_.emplace_back(overflow_ ? overflow_->path() : home, file.path, file.bytes);
    if (overflow_) {
      staged.close_between_writes();
    } else if (staged.has_scarce_descriptor()) {
      overflow_.emplace(home);
    }
  }
}

void Output::sync() {
  for (StagedFile& file : files_) file.sync();
}

void Output::publish() {
  if (!makes_folder(destination_) || !publish_new_folder()) publish_among_others();
}

/// False if another job has made the folder meanwhile.
bool Output::publish_new_folder() {
  const fs::path parent = parent_of(destination_.folder);
  const FolderLock lock(parent);
  if (!makes_folder(destination_)) return false;
  const ScratchFolder scratch(parent);
  const fs::path made = scratch.path() / "folder";
  make_folders(made);
  for (StagedFile& file : files_) {
    const fs::path path = made / file.target().lexically_relative(destination_.folder);
    file.publish(path, false);
    sync_folder(path.parent_path());
  }
  sync_folder(made);
  move_file(made, destination_.folder, false);
  sync_folder(parent);
  return true;
}

void Output::publish_among_others() {
  const fs::path home = home_of(destination_);
  const std::optional<FolderLock> of_pipeline = lock_pipeline_around(home);
  const FolderLock lock(home);
  finish_replacements(home);
  check(destination_);
  const std::vector<fs::path> superseded = destination_.superseded();
  if (files_.size() == 1 && superseded.empty()) {
    files_.front().publish(files_.front().target(), destination_.replace);
    sync_folder(home);
    return;
  }
  FileSwap replacement(home);
  // Files under new names, such as shards, take after the last that they supersede in their folder.
  std::map<fs::path, fs::path> predecessors;
  for (const fs::path& path : superseded) {
    replacement.remove(path.lexically_relative(home));
    predecessors[path.parent_path()] = path;
  }
  for (StagedFile& file : files_) {
    file.publish(replacement.add(file.target().lexically_relative(home)), false,
                 predecessors[file.target().parent_path()]);
  }
  overflow_.reset();
  destination_.folder.empty() ? replacement.commit() : replacement.commit_unseen();
}

void write_whole(const fs::path& path, std::string_view bytes, bool replace) {
  const Destination destination{.files = {{path, bytes.size()}}, .replace = replace};
  check(destination);
  Output output(destination);
  output.file(0).write(0, std::as_bytes(std::span(bytes)));
  output.sync();
  output.publish();
}

}  // namespace weightcast::io
