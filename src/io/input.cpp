#include "io/input.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/limits.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "io/descriptor.h"
#include "io/file_source.h"

namespace weightcast::io {
namespace fs = std::filesystem;

SharedBytes lazy_file(const fs::path& path) {
  return std::make_shared<FileSource>(path, Opened::for_each_read);
}

SharedBytes open_file(const fs::path& path) { return std::make_shared<FileSource>(path); }

std::string read_text(const fs::path& path) { return read_text(FileSource(path), path); }

std::string read_text(const ByteSource& file, const fs::path& path) {
  if (file.size() > limits::text_bytes) {
    fail<FormatError>("{}: {} bytes are too many for a text file (the limit is {})",
                      path_label(path), with_commas(file.size()), with_commas(limits::text_bytes));
  }
  std::string bytes = file.read_string(0, file.size());
  return located(path_label(path), [&] { return as_utf8(std::move(bytes)); });
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a.empty() ? "." : a, b.empty() ? "." : b, ignored);
}

std::vector<fs::path> places_linked_from(const fs::path& path) {
  constexpr std::size_t most_links = 40;
  std::vector<fs::path> places{path};
  for (std::error_code error; places.size() <= most_links;) {
    const fs::path target = fs::read_symlink(places.back(), error);
    if (error) break;
    places.push_back(places.back().parent_path() / target);
  }
  return places;
}

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(path_text(entry->path().filename()));
  }
  fail_on(error, "list", folder);
  std::ranges::sort(names);
  return names;
}

}  // namespace weightcast::io
