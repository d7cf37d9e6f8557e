#pragma once

// An ONNX file as a tree that can be edited and written again. Unlike `protobuf::Message`, it
// leaves the tensors' values in the file, and so has no limit on their size.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/byte_reader.h"
#include "formats/graph/net.h"
#include "formats/onnx/schema.h"

namespace weightcast::onnx {

enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

/// The messages that can lead to a tensor. Any other stays bytes.
enum class Kind : std::uint8_t {
  bytes,
  model,
  training,
  function,
  graph,
  node,
  attribute,
  sparse,
  tensor
};

struct Field {
  Number number = 0;
  Wire wire = Wire::delimited;
  Kind kind = Kind::bytes;
  std::uint64_t integer = 0;
  std::string bytes{};
  /// The message's fields. A tensor omits those that hold or locate its values.
  std::vector<Field> fields{};
  /// The values of a tensor. Strings stay among the fields instead.
  std::shared_ptr<const graphs::Constant> constant{};
  /// The index in the net of this node, or of this initializer's edge.
  std::size_t index = graphs::none;

  /// The last field of that number, or its default.
  const Field* find(Number wanted) const;
  std::string_view text(Number wanted) const;
  std::uint64_t value(Number wanted) const;
  /// Every value of a repeated number, packed or not.
  std::vector<std::uint64_t> values(Number wanted) const;
};

Field integer_field(Number number, std::uint64_t value);
Field text_field(Number number, std::string_view text);
/// A message that holds no tensor, as bytes.
Field flat_message(Number number, const std::vector<Field>& fields);

/// A graph's input or output: a tensor of a static shape.
Field declaration(Number number, std::string_view name, std::uint64_t type, const Shape& shape);

/// Where a tensor's message had its values: for each field, the runs of bytes.
using Payloads = std::map<Number, std::vector<SharedBytes>>;
using TensorReader = std::function<void(Field& tensor, const Payloads& payloads)>;

/// Reads all of `bytes` as one message, and lets `finish` complete each tensor in it.
Field parse(const SharedBytes& bytes, Kind kind, const TensorReader& finish);

std::uint64_t read_varint(ByteReader& reader);
void append_varint(std::string& out, std::uint64_t value);

/// The tag and, for a delimited field, the length that its content will have.
void append_head(std::string& out, Number number, Wire wire, std::uint64_t length = 0);

/// Appends a whole field, whose kind must be `bytes`.
void append_field(std::string& out, const Field& field);

}  // namespace weightcast::onnx
