#pragma once

// Showing a finished twin of a folder while the folder's own files are replaced.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "io/output/hidden.h"

namespace weightcast::io {

/// Hides a folder while it is changed file by file. A twin, made of hard links, shows the finished
/// state under the folder's name meanwhile, and each takes the other's place in one step.
///
/// The folder itself comes back, and not its twin, so that it keeps its attributes and whoever
/// works in it. Where no twin can be made or exchanged, the folder stays in view.
class StandIn {
 public:
  /// The twin lacks the files `leaving`, and has those under `arriving`, which lies in a hidden
  /// folder of its own within `folder`.
  StandIn(const std::filesystem::path& folder, std::set<std::filesystem::path> leaving,
          const std::filesystem::path& arriving);
  ~StandIn();
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  /// Where the folder itself is now.
  const std::filesystem::path& original() const { return original_; }

  /// Leaves the twin in the folder's place for good. False if the folder was never hidden.
  bool stay();

  /// Deletes what killed jobs left beside the folders in `parent`, but no file's only copy.
  static void sweep(const std::filesystem::path& parent);

 private:
  void mirror(const std::filesystem::path& top, const std::filesystem::path& relative,
              const std::set<std::filesystem::path>& left_out);
  void hand_over_strays() const;

  std::filesystem::path folder_;
  std::filesystem::path original_;
  std::optional<HiddenFolder> hidden_;
  std::filesystem::path twin_;
  std::filesystem::path spares_;
  std::size_t entries_ = 0;
  /// The identity of the file that was linked at each place in the twin.
  std::map<std::filesystem::path, std::uint64_t> linked_;
};

}  // namespace weightcast::io
