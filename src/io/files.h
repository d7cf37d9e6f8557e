#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/byte_source.h"

namespace weightcast::io {

/// Files and folders to read, on this machine or elsewhere. The calls are those of input.h.
class Files {
 public:
  virtual ~Files() = default;

  virtual bool is_file(const std::filesystem::path& path) const = 0;
  virtual bool is_folder(const std::filesystem::path& path) const = 0;
  virtual bool exists(const std::filesystem::path& path) const = 0;
  virtual std::vector<std::string> list(const std::filesystem::path& folder) const = 0;
  virtual SharedBytes open(const std::filesystem::path& path) const = 0;
  virtual SharedBytes open_lazily(const std::filesystem::path& path) const { return open(path); }

  std::string read_text(const std::filesystem::path& path) const;
};

const Files& local_files();

}  // namespace weightcast::io
