#pragma once

#include <map>
#include <string_view>

#include "io/files.h"

namespace weightcast::fuzz {

/// A fuzzer's input as a folder. Each file starts with a line "\n--8<-- PATH\n"; what comes before
/// the first is a file named "model".
class MemoryFiles final : public io::Files {
 public:
  explicit MemoryFiles(std::string_view input);

  static inline const std::filesystem::path folder = "input";

  /// The path of the file that the input starts with.
  const std::filesystem::path& first() const { return first_; }
  const std::map<std::filesystem::path, SharedBytes>& all() const { return files_; }

  bool is_file(const std::filesystem::path& path) const override { return files_.contains(path); }
  bool is_folder(const std::filesystem::path& path) const override { return !list(path).empty(); }
  bool exists(const std::filesystem::path& path) const override {
    return is_file(path) || is_folder(path);
  }
  std::vector<std::string> list(const std::filesystem::path& parent) const override;
  SharedBytes open(const std::filesystem::path& path) const override;

 private:
  std::filesystem::path first_;
  std::map<std::filesystem::path, SharedBytes> files_;
};

}  // namespace weightcast::fuzz
