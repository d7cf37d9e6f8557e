#include "formats/protobuf.h"

#include "core/fail.h"
#include "core/limits.h"

namespace weightcast::protobuf {
namespace {

/// The limit for one level of a message, without the messages nested in it.
constexpr std::uint64_t most_fields = 1'000'000;

enum WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

std::string_view take(std::string_view& bytes, std::uint64_t length) {
  if (length > bytes.size()) fail<FormatError>("a protobuf message is truncated");
  const std::string_view taken = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return taken;
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take(bytes, 1).front());
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  fail<FormatError>("a protobuf number is too long");
}

}  // namespace

Message::Message(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::uint64_t tag = take_varint(bytes);
    Field field{tag >> 3, (tag & 7) == varint, 0, {}};
    switch (tag & 7) {
      case varint: field.integer = take_varint(bytes); break;
      case delimited: field.bytes = take(bytes, take_varint(bytes)); break;
      case fixed64: field.bytes = take(bytes, 8); break;
      case fixed32: field.bytes = take(bytes, 4); break;
      default: fail<FormatError>("a protobuf field has the unknown wire type {}", tag & 7);
    }
    limits::check(fields_.size() + 1, most_fields, "protobuf field");
    fields_.push_back(field);
  }
}

std::uint64_t Message::integer(std::uint32_t number) const {
  const std::vector<std::uint64_t> values = integers(number);
  return values.empty() ? 0 : values.back();
}

std::string_view Message::bytes(std::uint32_t number) const {
  std::string_view last;
  for (const Field& field : fields_) {
    if (field.number == number) last = field.bytes;
  }
  return last;
}

std::vector<std::uint64_t> Message::integers(std::uint32_t number) const {
  std::vector<std::uint64_t> values;
  for (Field field : fields_) {
    if (field.number != number) continue;
    if (field.is_integer) values.push_back(field.integer);
    while (!field.bytes.empty()) {
      limits::check(values.size() + 1, limits::items, "number");
      values.push_back(take_varint(field.bytes));
    }
  }
  return values;
}

std::vector<Message> Message::messages(std::uint32_t number) const {
  std::vector<Message> values;
  for (const Field& field : fields_) {
    if (field.number == number) values.emplace_back(field.bytes);
  }
  return values;
}

}  // namespace weightcast::protobuf
