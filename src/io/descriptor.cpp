#include "io/descriptor.h"

#include <unistd.h>

#include <system_error>

#include "core/fail.h"
#include "core/text.h"

namespace weightcast::io {

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

void Descriptor::read(std::uint64_t offset, std::span<std::byte> out,
                      const std::filesystem::path& path) const {
  while (!out.empty()) {
    const ssize_t got = uninterrupted(
        [&] { return ::pread(number_, out.data(), out.size(), static_cast<off_t>(offset)); });
    if (got < 0) fail_system("read", path);
    if (got == 0) fail<IoError>("{} became shorter while it was being read", path_label(path));
    offset += static_cast<std::uint64_t>(got);
    out = out.subspan(static_cast<std::size_t>(got));
  }
}

void fail_system(std::string_view action, const std::filesystem::path& path, int error) {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  fail<IoError>("cannot {} {}: {}{}", action, path_label(path),
                std::generic_category().message(error),
                is_full ? ". The disk is full: free some space, or write to another one" : "");
}

}  // namespace weightcast::io
