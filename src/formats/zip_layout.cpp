#include "formats/zip_layout.h"

#include <algorithm>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "io/zip/crc.h"
#include "io/zip/zip_records.h"

namespace weightcast {
namespace {

using namespace io::zip;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u16 zip64_version = 45;
constexpr u16 utf8_names_flag = 0x800;
constexpr u16 padding_extra_id = 0x4246;  // PyTorch's, "FB".
constexpr u16 first_of_1980 = 0x21;       // A fixed date keeps the bytes reproducible.
constexpr u64 alignment = 64;

/// Fields end to end, each as wide as its type.
template <typename... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  (append(bytes, fields), ...);
  return bytes;
}

template <typename Field>
Field saturated(u64 number) {
  return static_cast<Field>(std::min<u64>(number, std::numeric_limits<Field>::max()));
}

/// The Zip64 extra field, which holds those of the numbers that do not fit their 32-bit fields.
std::string zip64_extra(std::initializer_list<u64> numbers) {
  std::string body;
  for (const u64 number : numbers) {
    if (number >= see_zip64) append(body, number);
  }
  return body.empty() ? body : pack(zip64_extra_id, static_cast<u16>(body.size())) + body;
}

u32 crc_of(std::string_view bytes) { return io::continue_crc(0, std::as_bytes(std::span(bytes))); }

}  // namespace

std::vector<u64> ZipLayout::begin_member(std::string_view name, std::string_view start, u64 size) {
  if (name.size() > std::numeric_limits<u16>::max() || !is_utf8(name) ||
      name.find('\0') != std::string_view::npos) {
    fail<UnsupportedError>("a zip archive cannot hold a member named {}", quote(name));
  }
  const u64 offset = layout_.bytes;
  const std::string shared =
      pack(zip64_version, utf8_names_flag, stored_method, u16{0}, first_of_1980, crc_of(start),
           saturated<u32>(size), saturated<u32>(size), static_cast<u16>(name.size()));

  std::string extra = zip64_extra({size, size});
  const u64 unpadded = offset + local_header_size + name.size() + extra.size() + 4;
  const auto padding = static_cast<u16>(round_up(unpadded, alignment) - unpadded);
  extra += pack(padding_extra_id, padding) + std::string(padding, 'Z');
  layout_.append(fmt::format("{}{}{}{}{}{}", local_signature, shared,
                             pack(static_cast<u16>(extra.size())), name, extra, start));

  const u64 entry = directory_.size();
  extra = zip64_extra({size, size, offset});
  // After the extra field's length: no comment, disk 0, no attributes.
  directory_ += fmt::format(
      "{}{}{}{}{}{}", central_signature, pack(zip64_version), shared,
      pack(static_cast<u16>(extra.size()), u16{0}, u16{0}, u16{0}, u32{0}, saturated<u32>(offset)),
      name, extra);
  ++members_;
  return {offset + 14, entry + 16};
}

void ZipLayout::add_file(std::string_view name, std::string_view contents) {
  begin_member(name, contents, contents.size());
}

void ZipLayout::add_tensor(std::string_view name, std::string_view header, const Tensor& tensor) {
  std::vector<u64> crc_offsets = begin_member(name, header, header.size() + tensor.bytes());
  Placement& place = layout_.places.emplace_back(layout_.append(tensor));
  place.crc_offsets = std::move(crc_offsets);
  place.crc_start = crc_of(header);
}

Layout ZipLayout::finish(std::string_view comment) {
  const u64 start = layout_.bytes;
  const u64 size = directory_.size();
  for (Placement& place : layout_.places) place.crc_offsets.back() += start;
  if (start + size >= see_zip64 || members_ >= std::numeric_limits<u16>::max()) {
    directory_ += end64_signature;
    directory_ += pack(u64{end64_size - 12}, zip64_version, zip64_version, u32{0}, u32{0}, members_,
                       members_, size, start);
    directory_ += locator_signature;
    directory_ += pack(u32{0}, start + size, u32{1});
  }
  directory_ += end_signature;
  directory_ += pack(u16{0}, u16{0}, saturated<u16>(members_), saturated<u16>(members_),
                     saturated<u32>(size), saturated<u32>(start), static_cast<u16>(comment.size()));
  directory_ += comment;
  layout_.append(directory_);
  return std::move(layout_);
}

}  // namespace weightcast
