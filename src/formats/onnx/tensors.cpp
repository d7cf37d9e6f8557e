#include "formats/onnx/tensors.h"

#include <cstring>
#include <utility>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/once.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/onnx/onnx.h"
#include "formats/protobuf.h"

namespace weightcast::onnx {
namespace {

using graphs::ElementType;

/// The low bytes of each of a run of variable-length numbers.
class Varints final : public ByteSource {
 public:
  Varints(SharedBytes packed, std::uint64_t count, std::size_t width)
      : packed_(std::move(packed)), count_(count), width_(width) {}

  std::uint64_t size() const override { return count_ * width_; }

 private:
  static constexpr std::uint64_t stride = 4096;

  /// Where every `stride`th number starts.
  std::vector<std::uint64_t> find_starts() const {
    std::vector<std::uint64_t> starts;
    std::uint64_t found = 0;
    for (ByteReader reader(*packed_, 0, max_size); reader.remaining() > 0; read_varint(reader)) {
      if (found++ % stride == 0) starts.push_back(reader.position());
    }
    if (found != count_) {
      fail<FormatError>("it has {}, but its shape takes {}", counted(found, "value"), count_);
    }
    return starts;
  }

  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return;
    const std::uint64_t run = offset / width_ / stride;
    ByteReader reader(*packed_, starts_.get([&] { return find_starts(); })[run], max_size);
    for (std::uint64_t at = run * stride * width_; at < offset + out.size();) {
      std::uint64_t value = read_varint(reader);
      for (std::size_t i = 0; i < width_; ++i, ++at, value >>= 8) {
        if (at >= offset && at - offset < out.size()) {
          out[at - offset] = static_cast<std::byte>(value);
        }
      }
    }
  }

  SharedBytes packed_;
  std::uint64_t count_;
  std::size_t width_;
  Once<std::vector<std::uint64_t>> starts_;
};

/// The field that holds a type's values when they are not raw. Floats of 16 bits and fewer are
/// stored as integer bit patterns, and packed types as one integer for each byte.
Number typed_field_of(const ElementType& type) {
  switch (type.dtype.value_or(DType::U8)) {
    case DType::F32:
    case DType::C64: return of_tensor::floats;
    case DType::F64:
    case DType::C128: return of_tensor::doubles;
    case DType::I64: return of_tensor::int64s;
    case DType::U32:
    case DType::U64: return of_tensor::uint64s;
    default: return of_tensor::int32s;
  }
}

SharedBytes joined(const std::vector<SharedBytes>& runs) {
  if (runs.size() == 1) return runs.front();
  std::string all;
  for (const SharedBytes& run : runs) {
    limits::check(all.size() + run->size(), limits::field_bytes, "scattered byte");
    all += run->read_string(0, run->size());
  }
  return memory_source(all);
}

SharedBytes inner_values(const ElementType& type, std::uint64_t size, const Payloads& payloads) {
  if (const auto raw = payloads.find(of_tensor::raw); raw != payloads.end()) {
    return raw->second.back();
  }
  const Number number = typed_field_of(type);
  const auto typed = payloads.find(number);
  if (typed == payloads.end()) return memory_source("");
  if (type.bits == 6) fail<UnsupportedError>("weightcast takes {} only as raw data", type.name);
  SharedBytes packed = joined(typed->second);
  if (number == of_tensor::floats || number == of_tensor::doubles) return packed;
  const std::size_t width = std::max(type.bits / 8, 1U);
  if (size / width > packed->size()) fail<FormatError>("it has fewer values than its shape takes");
  return std::make_shared<Varints>(std::move(packed), size / width, width);
}

SharedBytes external_values(const Field& tensor, std::uint64_t size, const Beside& beside) {
  std::map<std::string_view, std::string_view> entries;
  for (const Field& field : tensor.fields) {
    if (field.number != of_tensor::external) continue;
    const protobuf::Message entry(field.bytes);
    entries[entry.bytes(of_entry::key)] = entry.bytes(of_entry::value);
  }
  const auto number = [&](std::string_view key, std::uint64_t otherwise) {
    const std::vector<std::int64_t> found = graphs::integers_in(entries[key]);
    if (found.empty()) return otherwise;
    if (found.size() > 1 || found.front() < 0) {
      fail<FormatError>("its {} is {}", key, quote(entries[key]));
    }
    return static_cast<std::uint64_t>(found.front());
  };
  const std::string location(entries["location"]);
  const SharedBytes file = beside(location);
  // ONNX Runtime takes a length of 0 for an absent one.
  const std::uint64_t length = number("length", 0);
  const std::uint64_t offset = number("offset", 0);
  return located(quote(location), [&] {
    file->require(offset, length == 0 ? size : length);
    return slice(file, offset, length == 0 ? size : length);
  });
}

graphs::Constant constant_of(const Field& tensor, const Payloads& payloads, const Beside& beside) {
  const ElementType* type = graphs::onnx_type(tensor.value(of_tensor::type));
  if (type == nullptr) {
    fail<UnsupportedError>("its element type {} is unknown", tensor.value(of_tensor::type));
  }
  if (tensor.find(of_tensor::segment) != nullptr) fail<UnsupportedError>("it is only a segment");
  const Shape shape = tensor.values(of_tensor::dims);
  const std::uint64_t size = type->bytes_for(shape);
  const SharedBytes values = tensor.value(of_tensor::location) == 1
                                 ? external_values(tensor, size, beside)
                                 : inner_values(*type, size, payloads);
  if (values->size() != size) {
    fail<FormatError>("it has {}, but {} {} takes {}", counted(values->size(), "byte"), type->name,
                      shape_text(shape), size);
  }
  return {type, shape,
          type->dtype ? stored_tensor(*type->dtype, shape, values, 0) : byte_tensor(values)};
}

}  // namespace

void finish_tensor(Field& tensor, const Payloads& payloads, const Beside& beside) {
  tensor.constant = located(tensor_label(tensor.text(of_tensor::name)), [&] {
    return std::make_shared<graphs::Constant>(constant_of(tensor, payloads, beside));
  });
  std::erase_if(tensor.fields, [](const Field& field) {
    return field.number == of_tensor::external || field.number == of_tensor::location;
  });
}

bool recognises_tensor(std::string_view head) {
  // Extents, packed or not; the type; then values or a name, unless the tensor is empty.
  static const Pattern start(
      R"(^((\x08[\x80-\xFF]*[\x00-\x7F])*|\x0A[\x00-\x20].{0,32}?)\x10[\x01-\x1C])"
      R"(([\x22\x25\x28\x2A\x32\x38\x3A\x42\x4A\x51\x52\x58\x5A\x6A]|$))");
  return start.found_in(head);
}

Model read_tensor(const Input& input) {
  const Beside nowhere = [](const std::string& name) -> SharedBytes {
    fail<UnsupportedError>("a lone tensor cannot have its values in {}", quote(name));
  };
  const Field tensor = parse(input.bytes, Kind::tensor, [&](Field& each, const Payloads& payloads) {
    finish_tensor(each, payloads, nowhere);
  });
  Model model;
  model.add("", tensor.constant->values());
  return model;
}

}  // namespace weightcast::onnx
