#include "io/descriptor.h"

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::io {
namespace fs = std::filesystem;

void read_all(const Descriptor& file, std::uint64_t offset, std::span<std::byte> out,
              const fs::path& path) {
  for (std::error_code error; !out.empty();) {
    const std::size_t got = file.read_some(offset, out, error);
    fail_on(error, "read", path);
    if (got == 0) fail<IoError>("{} became shorter while it was being read", path_label(path));
    offset += got;
    out = out.subspan(got);
  }
}

void write_all(const Descriptor& file, std::uint64_t offset, std::span<const std::byte> bytes,
               const fs::path& path) {
  for (std::error_code error; !bytes.empty();) {
    const std::size_t put = file.write_some(offset, bytes, error);
    fail_on(error, "write", path);
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void reserve_all(const Descriptor& file, std::uint64_t size, const fs::path& path) {
  if (const std::error_code error = file.reserve(size)) {
    fail_system(fmt::format("write {} to", size_text(size)), path, error);
  }
}

void fail_system(std::string_view action, const fs::path& path, std::error_code error) {
  constexpr const char* advice = ". The disk is full: free some space, or write to another one";
  fail<IoError>("cannot {} {}: {}{}", action, path_label(path), error.message(),
                means_full_disk(error) ? advice : "");
}

}  // namespace weightcast::io
