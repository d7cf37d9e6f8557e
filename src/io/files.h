#pragma once

// `Files`: one interface for reading folders on the local disk and on the Hub.

#include <filesystem>
#include <string>
#include <vector>

#include "core/byte_source.h"

namespace weightcast::io {

/// The methods behave like the functions of input.h.
class Files {
 public:
  virtual ~Files() = default;

  virtual bool is_file(const std::filesystem::path& path) const = 0;
  virtual bool is_folder(const std::filesystem::path& path) const = 0;
  virtual bool exists(const std::filesystem::path& path) const = 0;
  virtual std::vector<std::string> list(const std::filesystem::path& folder) const = 0;
  virtual SharedBytes open(const std::filesystem::path& path) const = 0;
  virtual SharedBytes open_lazily(const std::filesystem::path& path) const { return open(path); }

  /// With every link resolved.
  virtual std::filesystem::path real_path(const std::filesystem::path& path) const { return path; }

  std::string read_text(const std::filesystem::path& path) const;
};

/// Forwards every call to another `Files`, as a base for views that override a few.
class FilesView : public Files {
 public:
  explicit FilesView(const Files& files) : files_(files) {}

  bool is_file(const std::filesystem::path& path) const override { return files_.is_file(path); }
  bool is_folder(const std::filesystem::path& path) const override {
    return files_.is_folder(path);
  }
  bool exists(const std::filesystem::path& path) const override { return files_.exists(path); }
  std::vector<std::string> list(const std::filesystem::path& folder) const override {
    return files_.list(folder);
  }
  SharedBytes open(const std::filesystem::path& path) const override { return files_.open(path); }
  SharedBytes open_lazily(const std::filesystem::path& path) const override {
    return files_.open_lazily(path);
  }
  std::filesystem::path real_path(const std::filesystem::path& path) const override {
    return files_.real_path(path);
  }

 private:
  const Files& files_;
};

const Files& local_files();

}  // namespace weightcast::io
