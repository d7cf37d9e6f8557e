#include "io/zip/zip.h"

#include <algorithm>
#include <utility>

#include "core/byte_reader.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/once.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "io/system.h"
#include "io/zip/checked.h"
#include "io/zip/crc.h"
#include "io/zip/zip_records.h"

namespace weightcast::io {
namespace {

using namespace zip;

/// A checkpoint has a few more members than it has tensors.
constexpr std::uint64_t most_members = limits::tensors + 1000;

template <typename T>
T field(std::string_view record, std::size_t offset) {
  return load<T>(record.data() + offset);
}

void expect_signature(std::string_view record, std::string_view signature, std::string_view what) {
  if (!record.starts_with(signature)) {
    fail<FormatError>("the zip archive is damaged: {} is not where it should be", what);
  }
}

/// PyTorch can be told to skip checksums, and then writes zeros.
bool has_crc(const ZipArchive::Member& member) { return member.crc != 0; }

struct Directory {
  std::uint64_t offset;
  std::uint64_t entries;
  std::string comment;
};

Directory find_directory(const ByteSource& bytes) {
  const std::uint64_t length =
      std::min<std::uint64_t>(bytes.size(), locator_size + end_size + longest_comment);
  const std::string tail = bytes.read_string(bytes.size() - length, length);
  const std::size_t end = tail.size() < end_size
                              ? std::string::npos
                              : tail.rfind(end_signature, tail.size() - end_size);
  if (end == std::string::npos ||
      end + end_size + field<std::uint16_t>(tail, end + 20) > tail.size()) {
    fail<FormatError>(
        "the file is truncated: its zip directory is cut off. If a download was cut off, fetch it "
        "again");
  }
  const std::string comment = tail.substr(end + end_size, field<std::uint16_t>(tail, end + 20));
  if (end >= locator_size && tail.compare(end - locator_size, 4, locator_signature) == 0) {
    const std::string record =
        bytes.read_string(field<std::uint64_t>(tail, end - locator_size + 8), end64_size);
    expect_signature(record, end64_signature, "the zip64 end record");
    return {field<std::uint64_t>(record, 48), field<std::uint64_t>(record, 32), comment};
  }
  return {field<std::uint32_t>(tail, end + 16), field<std::uint16_t>(tail, end + 10), comment};
}

/// The zip64 extra field holds just those numbers that did not fit, in a fixed order.
void widen(ZipArchive::Member& member, std::string_view extras) {
  while (extras.size() >= 4) {
    const bool is_zip64 = field<std::uint16_t>(extras, 0) == zip64_extra_id;
    std::string_view body = extras.substr(4, field<std::uint16_t>(extras, 2));
    extras.remove_prefix(4 + body.size());
    if (!is_zip64) continue;
    for (std::uint64_t* number : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*number != see_zip64 || body.size() < 8) continue;
      *number = field<std::uint64_t>(body, 0);
      body.remove_prefix(8);
    }
  }
}

SharedBytes stored_bytes(const SharedBytes& archive, const ZipArchive::Member& member,
                         std::string_view name) {
  // PyTorch pads the local extra field to align the data, so the directory's lengths will not do.
  const std::string header = archive->read_string(member.header_offset, local_header_size);
  expect_signature(header, local_signature, fmt::format("member {}", quote(name)));
  const std::uint64_t skipped =
      local_header_size + field<std::uint16_t>(header, 26) + field<std::uint16_t>(header, 28);
  return slice(archive, checked_add(member.header_offset, skipped), member.stored_size);
}

/// A remote archive's member, whose local header is read only on first use. Otherwise listing a
/// checkpoint would take one request for each tensor.
class RemoteMember final : public ByteSource {
 public:
  RemoteMember(SharedBytes archive, const ZipArchive::Member& member, std::string_view name)
      : archive_(std::move(archive)), member_(member), name_(name) {
    archive_->require(member.header_offset, member.stored_size);
  }

  std::uint64_t size() const override { return member_.stored_size; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    stored_.get([&] { return stored_bytes(archive_, member_, name_); })->read(offset, out);
  }

  SharedBytes archive_;
  ZipArchive::Member member_;
  std::string name_;
  Once<SharedBytes> stored_;
};

}  // namespace

ZipArchive::ZipArchive(SharedBytes bytes, std::string_view file_name)
    : bytes_(std::move(bytes)), file_name_(printable(file_name)) {
  const Directory directory = find_directory(*bytes_);
  comment_ = directory.comment;
  limits::check(directory.entries, most_members, "zip member");
  ByteReader reader(*bytes_, directory.offset);
  std::uint64_t unpacked = 0;
  for (std::uint64_t i = 0; i < directory.entries; ++i) {
    const std::string header(reader.take(central_header_size));
    expect_signature(header, central_signature, "a directory entry");
    Member member{.header_offset = field<std::uint32_t>(header, 42),
                  .stored_size = field<std::uint32_t>(header, 20),
                  .size = field<std::uint32_t>(header, 24),
                  .crc = field<std::uint32_t>(header, 16),
                  .method = field<std::uint16_t>(header, 10),
                  .encrypted = (field<std::uint16_t>(header, 8) & 1) != 0};
    const std::string name(reader.take(field<std::uint16_t>(header, 28)));
    widen(member, reader.take(field<std::uint16_t>(header, 30)));
    reader.skip(field<std::uint16_t>(header, 32));
    if (!members_.emplace(name, member).second) {
      fail<FormatError>("the zip archive has two members named {}", quote(name));
    }
    unpacked = checked_add(unpacked, member.size);
  }
  limits::check_expansion(bytes_->size(), unpacked);
}

SharedBytes ZipArchive::open(std::string_view name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) fail<FormatError>("the zip archive has no member {}", quote(name));
  const Member& member = found->second;
  if (member.encrypted) fail<UnsupportedError>("zip member {} is encrypted", quote(name));
  if (member.method != stored_method && member.method != deflate_method) {
    fail<UnsupportedError>(
        "zip member {} is compressed with method {}; weightcast reads stored and deflated ones",
        quote(name), member.method);
  }
  if (member.method == stored_method && member.size != member.stored_size) {
    fail<FormatError>("zip member {} has two different sizes", quote(name));
  }
  SharedBytes contents = bytes_->is_remote() ? std::make_shared<RemoteMember>(bytes_, member, name)
                                             : stored_bytes(bytes_, member, name);
  if (member.method == deflate_method) contents = inflated(contents, member.size, spill_);
  if (!checks_reads_ || !has_crc(member)) return contents;
  return std::make_shared<CheckedBytes>(contents, member.crc,
                                        fmt::format("member {} of {}", quote(name), file_name_));
}

void ZipArchive::report_crcs(const Context& context) {
  checks_reads_ = false;
  std::vector<std::string_view> names;
  std::uint64_t total = 0;
  for (const auto& [name, member] : members_) {
    if (!has_crc(member)) continue;
    names.push_back(name);
    total += member.size;
  }
  std::vector<std::string> problems(names.size());
  const auto check = [&](std::size_t i, Worker& worker) {
    try {
      const SharedBytes contents = open(names[i]);
      std::uint32_t crc = 0;
      for (const Range range : cut(contents->size(), 4 * default_chunk)) {
        const Scratch<std::byte> buffer(worker.workspace, range.count);
        contents->read(range.first, buffer.span());
        crc = continue_crc(crc, buffer.span());
        worker.advance(range.count);
      }
      if (crc != members_.find(names[i])->second.crc) problems[i] = "it does not match its CRC";
    } catch (const FormatError& error) {
      problems[i] = error.what();
    }
  };
  run({"checking CRCs", names.size(), total, check}, context);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!problems[i].empty()) {
      context.warn(fmt::format("zip member {}: {}", quote(names[i]), problems[i]));
    }
  }
}

std::optional<std::string_view> first_zip_member(std::string_view head) {
  if (!head.starts_with(local_signature)) return std::nullopt;
  return head.size() < local_header_size
             ? ""
             : head.substr(local_header_size, field<std::uint16_t>(head, 26));
}

}  // namespace weightcast::io
