#pragma once

// Work in progress has a name like .weightcast-0123456789abcdef.partial, and is locked by the job
// that owns it. So what a killed job left is told from what a live one needs by the lock alone.

#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "io/os/os.h"

namespace weightcast::io {

/// The ending of hidden files and folders that can simply be deleted once their job is gone.
inline constexpr std::string_view partial_ending = ".partial";

/// A name in `folder` that nothing else will use.
std::filesystem::path hidden_name_in(const std::filesystem::path& folder,
                                     std::string_view ending = partial_ending);

/// Whether any part of a path is such a name, or that of a folder's lock.
bool is_work_in_progress(std::string_view path);

/// The hidden folders with this ending, of live and dead jobs alike. Nothing if the folder cannot
/// be listed.
std::vector<std::filesystem::path> hidden_folders_in(const std::filesystem::path& folder,
                                                     std::string_view ending);

/// A private folder that no other job touches while this object lives. It stays unless removed.
class HiddenFolder {
 public:
  HiddenFolder(const std::filesystem::path& parent, std::string_view ending);

  /// Takes over the hidden folders whose jobs are gone.
  static std::vector<HiddenFolder> abandoned_in(const std::filesystem::path& parent,
                                                std::string_view ending);

  const std::filesystem::path& path() const { return path_; }

  /// Deletes as much of the folder as it can.
  void remove();

 private:
  HiddenFolder(std::filesystem::path path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  Descriptor lock_;
};

/// Deletes the partial files, partial folders and lock of jobs that are gone. It never throws.
void sweep(const std::filesystem::path& folder);

/// Calls `sweep` on the folder and on every folder below it.
void sweep_tree(const std::filesystem::path& folder);

}  // namespace weightcast::io
