#include "io/files.h"

#include "io/input.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

class LocalFiles final : public Files {
 public:
  bool is_file(const fs::path& path) const override {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored);
  }
  bool is_folder(const fs::path& path) const override { return io::is_folder(path); }
  bool exists(const fs::path& path) const override { return io::exists(path); }
  std::vector<std::string> list(const fs::path& folder) const override {
    return list_folder(folder);
  }
  SharedBytes open(const fs::path& path) const override { return open_file(path); }
  SharedBytes open_lazily(const fs::path& path) const override { return lazy_file(path); }
  fs::path real_path(const fs::path& path) const override {
    std::error_code missing;
    const fs::path real = fs::canonical(path.empty() ? "." : path, missing);
    return missing ? path : real;
  }
};

}  // namespace

std::string Files::read_text(const fs::path& path) const {
  return io::read_text(*open(path), path);
}

const Files& local_files() {
  static const LocalFiles files;
  return files;
}

}  // namespace weightcast::io
