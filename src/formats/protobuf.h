#pragma once

// A small reader for protobuf messages that are held in memory.

#include <cstdint>
#include <string_view>
#include <vector>

namespace weightcast::protobuf {

/// One level of a message, read without its schema. libprotobuf would need other projects' .proto
/// files in the build, and copies every field. Views point into the bytes given.
class Message {
 public:
  /// Throws `FormatError` if the bytes are not a message.
  explicit Message(std::string_view bytes);

  /// The last value of a field, or its default.
  std::uint64_t integer(std::uint32_t number) const;
  std::string_view bytes(std::uint32_t number) const;
  Message message(std::uint32_t number) const { return Message(bytes(number)); }

  /// Every value of a repeated field, packed or not.
  std::vector<std::uint64_t> integers(std::uint32_t number) const;
  std::vector<Message> messages(std::uint32_t number) const;

 private:
  struct Field {
    std::uint64_t number;
    bool is_integer;
    std::uint64_t integer;
    std::string_view bytes;
  };
  std::vector<Field> fields_;
};

}  // namespace weightcast::protobuf
