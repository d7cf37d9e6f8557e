#pragma once

// A repository seen as `io::Files`, so that models open from the Hub as they do from disk.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "hub/snapshot.h"
#include "io/files.h"

namespace weightcast::hub {

/// What reading a file that is not in the cache does.
enum class Access : std::uint8_t {
  headers,   ///< Fetches little more than what is asked for.
  download,  ///< Brings the whole file into the cache first.
  stream,    ///< Fetches in bulk, and stores nothing.
};

/// A snapshot as a folder, whose paths start with the repository's address. Its files outlive it.
/// They report to the ambient context of whoever reads them.
class RemoteFolder final : public io::Files {
 public:
  RemoteFolder(std::shared_ptr<Repository> repository, Snapshot snapshot);

  /// The file or folder that the address names.
  std::filesystem::path target() const;

  /// Sets how uncached files are read from here on. A new folder has `Access::headers`.
  void set_access(Access access);

  /// Every file that has been opened.
  std::vector<RemoteFile> opened() const;

  /// Warns of each opened file whose cached copy does not match its hash.
  void check_cached_copies(const Context& context) const;

  bool is_file(const std::filesystem::path& path) const override;
  bool is_folder(const std::filesystem::path& path) const override;
  bool exists(const std::filesystem::path& path) const override;
  std::vector<std::string> list(const std::filesystem::path& folder) const override;
  SharedBytes open(const std::filesystem::path& path) const override;

 private:
  class Reader;
  class File;

  /// The path in the repository.
  std::string inner(const std::filesystem::path& path) const;

  std::shared_ptr<Reader> reader_;
};

}  // namespace weightcast::hub
