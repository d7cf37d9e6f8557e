#include "formats/onnx/fields.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/fail.h"
#include "core/limits.h"
#include "formats/protobuf.h"

namespace weightcast::onnx {
namespace {

/// Each level of subgraph nests three messages: a node, an attribute and a graph.
constexpr unsigned deepest_message = 100;

struct Nesting {
  Kind outer;
  Number number;
  Kind inner;
};

constexpr auto nestings = std::to_array<Nesting>({
    {Kind::model, of_model::graph, Kind::graph},
    {Kind::model, of_model::training, Kind::training},
    {Kind::model, of_model::function, Kind::function},
    {Kind::training, of_training::initialization, Kind::graph},
    {Kind::training, of_training::algorithm, Kind::graph},
    {Kind::function, of_function::node, Kind::node},
    {Kind::function, of_function::attribute, Kind::attribute},
    {Kind::graph, of_graph::node, Kind::node},
    {Kind::graph, of_graph::initializer, Kind::tensor},
    {Kind::graph, of_graph::sparse_initializer, Kind::sparse},
    {Kind::node, of_node::attribute, Kind::attribute},
    {Kind::attribute, of_attribute::tensor, Kind::tensor},
    {Kind::attribute, of_attribute::tensors, Kind::tensor},
    {Kind::attribute, of_attribute::graph, Kind::graph},
    {Kind::attribute, of_attribute::graphs, Kind::graph},
    {Kind::attribute, of_attribute::sparse_tensor, Kind::sparse},
    {Kind::attribute, of_attribute::sparse_tensors, Kind::sparse},
    {Kind::sparse, of_sparse::values, Kind::tensor},
    {Kind::sparse, of_sparse::indices, Kind::tensor},
});

constexpr std::array payload_numbers{of_tensor::floats, of_tensor::int32s,  of_tensor::int64s,
                                     of_tensor::raw,    of_tensor::doubles, of_tensor::uint64s};

Kind kind_of(Kind outer, Number number) {
  for (const Nesting& nesting : nestings) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return Kind::bytes;
}

bool holds_values(Kind outer, Number number) {
  return outer == Kind::tensor && std::ranges::count(payload_numbers, number) > 0;
}

/// Gathers a tensor's values in order. Those that come one to a field are packed in memory.
class PayloadGatherer {
 public:
  void add_run(Number number, SharedBytes bytes) {
    flush(number);
    payloads_[number].push_back(std::move(bytes));
  }

  void add_one(const Field& field) {
    std::string& loose = loose_[field.number];
    if (field.wire == Wire::varint) append_varint(loose, field.integer);
    loose += field.bytes;
  }

  const Payloads& all() {
    while (!loose_.empty()) flush(loose_.begin()->first);
    return payloads_;
  }

 private:
  void flush(Number number) {
    if (const auto loose = loose_.extract(number)) {
      payloads_[number].push_back(memory_source(loose.mapped()));
    }
  }

  Payloads payloads_;
  std::map<Number, std::string> loose_;
};

class Parser {
 public:
  Parser(const SharedBytes& bytes, Kind outermost, const TensorReader& finish)
      : bytes_(bytes), outermost_(outermost), reader_(*bytes), finish_(finish) {}

  void fill(Field& message, std::uint64_t end, unsigned depth) {
    limits::check(depth, deepest_message, "nested message");
    PayloadGatherer payloads;
    while (reader_.position() < end) {
      if (++fields_ == limits::items_before_counting) {
        Parser(bytes_, outermost_, finish_).survey(outermost_, bytes_->size(), 0);
      }
      Field field = next_head(end);
      const bool is_payload = holds_values(message.kind, field.number);
      if (field.wire == Wire::delimited) {
        const std::uint64_t length = std::exchange(field.integer, 0);
        field.kind = kind_of(message.kind, field.number);
        if (is_payload) {
          payloads.add_run(field.number, slice(bytes_, reader_.position(), length));
          reader_.skip(length);
          continue;
        }
        if (field.kind == Kind::bytes) {
          field.bytes = reader_.take(length);
        } else {
          fill(field, reader_.position() + length, depth + 1);
        }
      }
      is_payload ? payloads.add_one(field) : message.fields.push_back(std::move(field));
    }
    if (message.kind == Kind::tensor) finish_(message, payloads.all());
  }

 private:
  /// Checks the limits, and keeps nothing.
  void survey(Kind kind, std::uint64_t end, unsigned depth) {
    limits::check(depth, deepest_message, "nested message");
    if (kind == Kind::tensor) limits::check(++tensors_, limits::tensors, "tensor");
    while (reader_.position() < end) {
      limits::check(++fields_, limits::items, "protobuf field");
      const Field field = next_head(end);
      if (field.wire != Wire::delimited) continue;
      if (const Kind inner = kind_of(kind, field.number); inner != Kind::bytes) {
        survey(inner, reader_.position() + field.integer, depth + 1);
      } else if (holds_values(kind, field.number)) {
        reader_.skip(field.integer);
      } else {
        reader_.take(field.integer);
      }
    }
  }

  /// All of a field but the content of a delimited one, whose length is left in `integer`.
  Field next_head(std::uint64_t end) {
    const std::uint64_t start = reader_.position();
    const std::uint64_t tag = read_varint(reader_);
    Field field{static_cast<Number>(tag >> 3), static_cast<Wire>(tag & 7)};
    const bool has_number = field.number > 0 && field.number == tag >> 3;
    if (has_number && (field.wire == Wire::varint || field.wire == Wire::delimited)) {
      field.integer = read_varint(reader_);
    } else if (has_number && (field.wire == Wire::fixed32 || field.wire == Wire::fixed64)) {
      field.bytes = reader_.take(field.wire == Wire::fixed32 ? 4 : 8);
    } else {
      fail<FormatError>("damaged: byte {} does not start a protobuf field", start);
    }
    const std::uint64_t length = field.wire == Wire::delimited ? field.integer : 0;
    bytes_->require(reader_.position(), length);
    if (reader_.position() + length > end) {
      fail<FormatError>("damaged: the field at byte {} runs past the end of its message", start);
    }
    return field;
  }

  const SharedBytes& bytes_;
  Kind outermost_;
  ByteReader reader_;
  const TensorReader& finish_;
  std::uint64_t fields_ = 0;
  std::uint64_t tensors_ = 0;
};

}  // namespace

const Field* Field::find(Number wanted) const {
  const auto found = std::find_if(fields.rbegin(), fields.rend(),
                                  [&](const Field& field) { return field.number == wanted; });
  return found == fields.rend() ? nullptr : &*found;
}

std::string_view Field::text(Number wanted) const {
  const Field* field = find(wanted);
  return field == nullptr ? std::string_view() : field->bytes;
}

std::uint64_t Field::value(Number wanted) const {
  const Field* field = find(wanted);
  return field == nullptr ? 0 : field->integer;
}

std::vector<std::uint64_t> Field::values(Number wanted) const {
  std::string message;
  for (const Field& field : fields) {
    if (field.number == wanted) append_field(message, field);
  }
  return protobuf::Message(message).integers(wanted);
}

Field integer_field(Number number, std::uint64_t value) {
  return {.number = number, .wire = Wire::varint, .integer = value};
}

Field text_field(Number number, std::string_view text) {
  return {.number = number, .bytes = std::string(text)};
}

Field flat_message(Number number, const std::vector<Field>& fields) {
  Field message{number};
  for (const Field& field : fields) append_field(message.bytes, field);
  return message;
}

Field declaration(Number number, std::string_view name, std::uint64_t type, const Shape& shape) {
  std::vector<Field> dimensions;
  for (const std::uint64_t size : shape) {
    dimensions.push_back(flat_message(of_type::dimension, {integer_field(of_type::size, size)}));
  }
  const Field tensor = flat_message(of_type::tensor, {integer_field(of_type::element, type),
                                                      flat_message(of_type::shape, dimensions)});
  return flat_message(number,
                      {text_field(of_value::name, name), flat_message(of_value::type, {tensor})});
}

Field parse(const SharedBytes& bytes, Kind kind, const TensorReader& finish) {
  Field message{.kind = kind};
  Parser(bytes, kind, finish).fill(message, bytes->size(), 0);
  return message;
}

std::uint64_t read_varint(ByteReader& reader) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(reader.take(1).front());
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  fail<FormatError>("damaged: a number that ends at byte {} is too long", reader.position());
}

void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void append_head(std::string& out, Number number, Wire wire, std::uint64_t length) {
  append_varint(out, std::uint64_t{number} << 3 | static_cast<std::uint64_t>(wire));
  if (wire == Wire::delimited) append_varint(out, length);
}

void append_field(std::string& out, const Field& field) {
  append_head(out, field.number, field.wire, field.bytes.size());
  if (field.wire == Wire::varint) append_varint(out, field.integer);
  out += field.bytes;
}

}  // namespace weightcast::onnx
