#pragma once

// Reading zip archives, the container of PyTorch checkpoints and .npz files.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/byte_source.h"
#include "io/zip/inflate.h"
#include "weightcast/context.h"

namespace weightcast::io {

/// A zip or zip64 archive, read through its central directory. Zip libraries offer members as
/// streams; tensors need them as bytes that any thread can read at any offset.
class ZipArchive {
 public:
  struct Member {
    std::uint64_t header_offset = 0;
    std::uint64_t stored_size = 0;
    std::uint64_t size = 0;
    std::uint32_t crc = 0;
    std::uint16_t method = 0;
    bool encrypted = false;
  };

  ZipArchive(SharedBytes bytes, std::string_view file_name);

  const std::map<std::string, Member, std::less<>>& members() const { return members_; }

  /// A member's contents, as `CheckedBytes` if it has a CRC. Throws `FormatError` if there is none
  /// of that name.
  SharedBytes open(std::string_view name) const;

  const std::string& comment() const { return comment_; }

  /// Reads every member, and warns of each that does not match its CRC. Members that are opened
  /// afterwards are not checked again.
  void report_crcs(const Context& context);

 private:
  SharedBytes bytes_;
  std::string file_name_;
  bool checks_reads_ = true;
  std::shared_ptr<Spill> spill_ = make_spill();
  std::string comment_;
  std::map<std::string, Member, std::less<>> members_;
};

/// The name of the first member, given the start of a file; nothing if it is not a zip archive.
std::optional<std::string_view> first_zip_member(std::string_view head);

}  // namespace weightcast::io
