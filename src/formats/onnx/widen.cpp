// Rewrites an ONNX graph to use F32 wherever it has F16 or BF16.

#include <algorithm>
#include <array>

#include "formats/onnx/document.h"
#include "formats/protobuf.h"
#include "weightcast/values.h"

namespace weightcast::onnx {
namespace {

/// The attributes by which an operator is told the type of its result.
constexpr auto type_attributes =
    std::to_array<std::string_view>({"to", "dtype", "output_dtype", "output_datatype"});

const graphs::ElementType& f32() { return graphs::type_named("F32"); }

bool is_half(std::uint64_t number) {
  const graphs::ElementType* type = graphs::onnx_type(number);
  return type != nullptr && type->dtype && graphs::is_half(*type->dtype);
}

/// Sets the field of that number to F32 if it names a half type, and returns whether it did.
bool widen_type(Field& message, Number number) {
  if (!is_half(message.value(number))) return false;
  for (Field& field : message.fields) {
    if (field.number == number) field.integer = f32().onnx;
  }
  return true;
}

/// Appends a second type message that names only F32. Protobuf merges a message that comes twice,
/// so the port keeps its shape.
void widen_port(Field& port) {
  const protobuf::Message type = protobuf::Message(port.bytes).message(of_value::type);
  if (!is_half(type.message(of_type::tensor).integer(of_type::element))) return;
  const Field tensor = flat_message(of_type::tensor, {integer_field(of_type::element, f32().onnx)});
  append_field(port.bytes, flat_message(of_value::type, {tensor}));
}

/// The types of inner values are hints, which a runtime works out again.
void drop_hints(Field& message, Number number) {
  std::erase_if(message.fields, [&](const Field& field) { return field.number == number; });
}

}  // namespace

void widen(Field& message) {
  if (message.kind == Kind::tensor && widen_type(message, of_tensor::type)) {
    const graphs::Constant& old = *message.constant;
    message.constant = std::make_shared<graphs::Constant>(
        graphs::Constant{&f32(), old.shape, recode(old.stored, DType::F32)});
  } else if (message.kind == Kind::attribute &&
             std::ranges::count(type_attributes, message.text(of_attribute::name)) > 0) {
    widen_type(message, of_attribute::integer);
  } else if (message.kind == Kind::function) {
    drop_hints(message, of_function::value_info);
  } else if (message.kind == Kind::graph) {
    drop_hints(message, of_graph::value_info);
    for (Field& field : message.fields) {
      if (field.number == of_graph::input || field.number == of_graph::output) widen_port(field);
    }
  }
  for (Field& field : message.fields) widen(field);
}

}  // namespace weightcast::onnx
