// Filters the free text of an ONNX file, where exporters leave stack traces with users' paths.

#include <algorithm>
#include <array>

#include "formats/onnx/document.h"
#include "formats/protobuf.h"

namespace weightcast::onnx {
namespace {

struct TextFields {
  Kind kind;
  Number documentation;
  Number metadata;
};

constexpr auto text_fields = std::to_array<TextFields>({
    {Kind::model, 6, of_model::metadata},
    {Kind::function, 8, 14},
    {Kind::graph, 10, 16},
    {Kind::node, 6, of_node::metadata},
    {Kind::tensor, 12, 16},
});

/// Filters one field in place. Returns false if the field is to be dropped.
bool filter_field(Field& field, const TextFields& numbers, const graphs::TextFilter& keep) {
  if (field.wire != Wire::delimited) return true;
  if (field.number == numbers.documentation) {
    const std::optional<std::string> kept = keep("doc_string", field.bytes);
    if (kept) field.bytes = *kept;
    return kept.has_value();
  }
  if (field.number != numbers.metadata) return true;
  const protobuf::Message entry(field.bytes);
  const std::string_view key = entry.bytes(of_entry::key);
  const std::optional<std::string> kept = keep(key, entry.bytes(of_entry::value));
  if (kept) {
    field = flat_message(field.number,
                         {text_field(of_entry::key, key), text_field(of_entry::value, *kept)});
  }
  return kept.has_value();
}

}  // namespace

void filter_texts(Field& message, const graphs::TextFilter& keep) {
  const auto* numbers = std::ranges::find(text_fields, message.kind, &TextFields::kind);
  std::vector<Field> kept;
  for (Field& field : message.fields) {
    if (field.kind != Kind::bytes) filter_texts(field, keep);
    if (numbers == text_fields.end() || filter_field(field, *numbers, keep)) {
      kept.push_back(std::move(field));
    }
  }
  message.fields = std::move(kept);
}

}  // namespace weightcast::onnx
