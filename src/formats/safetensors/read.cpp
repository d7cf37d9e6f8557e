// Reads a safetensors header, and checks that its tensors cover the data with no gap or overlap.

#include <tuple>

#include "core/byte_reader.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/safetensors/safetensors.h"

namespace weightcast::safetensors {
namespace {

/// The limit on JSON values in the header. A tensor of rank 5 takes eleven.
constexpr std::size_t most_values = 12 * limits::tensors;

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::uint64_t begin;
  std::uint64_t end;
};

DType dtype_in(const Json& entry) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail<FormatError>("its dtype is missing");
  const auto& name = field->get_ref<const std::string&>();
  const auto* found = std::ranges::find(types, name, name_of);
  if (found == types.end()) fail<UnsupportedError>("unknown dtype {}", quote(name));
  return *found;
}

std::vector<std::uint64_t> sizes_in(const Json& entry, std::string_view key) {
  const auto field = entry.find(key);
  if (field == entry.end() || !field->is_array() ||
      !std::all_of(field->begin(), field->end(), std::mem_fn(&Json::is_number_unsigned))) {
    fail<FormatError>("its {} is not a list of sizes (whole numbers from 0)", key);
  }
  return field->get<std::vector<std::uint64_t>>();
}

Entry parse_entry(const std::string& name, const Json& entry) {
  const DType dtype = dtype_in(entry);
  Shape shape = sizes_in(entry, "shape");
  const std::vector<std::uint64_t> offsets = sizes_in(entry, "data_offsets");
  const std::uint64_t bytes = byte_size(dtype, checked_elements(dtype, shape));
  if (offsets.size() != 2 || offsets[1] < offsets[0] || offsets[1] - offsets[0] != bytes) {
    fail<FormatError>("impossible size: {} {} takes {} bytes, but its data_offsets are {}",
                      name_of(dtype), shape_text(shape), bytes, shape_text(offsets));
  }
  return {name, dtype, std::move(shape), offsets[0], offsets[1]};
}

/// Counts the tensors without parsing the header, since parsing takes ten times its size.
std::uint64_t apparent_tensors(std::string_view header) {
  constexpr std::string_view key = "\"data_offsets\"";
  std::uint64_t count = 0;
  for (std::size_t at = 0; (at = header.find(key, at)) != std::string_view::npos; ++at) {
    ++count;
  }
  return count;
}

Metadata parse_metadata(const Json& object, const Context& context) {
  Metadata metadata;
  if (object.is_null()) return metadata;
  if (!object.is_object()) fail<FormatError>("{} is not a JSON object", metadata_key);
  for (const auto& [key, value] : object.items()) {
    if (!value.is_string()) {
      context.warn(fmt::format("metadata {} is not a string, as safetensors requires", quote(key)));
    }
    metadata[key] = value.is_string() ? value.get<std::string>() : dump_json(value);
  }
  return metadata;
}

}  // namespace

bool recognises(std::string_view head) {
  // The first eight bytes may be anything but text or another format's start. A damaged length is
  // thus still recognised, and gets an error of its own.
  static const Pattern start(R"(^.{8}\s*\{\s*(["}]|$))");
  static const Pattern other(R"(^([\s -~]{8}|\xEF\xBB\xBF[\s{]{2}|GGUF|\x93NUMPY))");
  return start.found_in(head) && !other.found_in(head);
}

Model read(const Input& input) {
  const auto header_bytes = ByteReader(*input.bytes).number<std::uint64_t>();
  limits::check(header_bytes, limits::header_bytes, "header byte");
  const std::string text = input.bytes->read_string(8, header_bytes);
  limits::check(apparent_tensors(text), limits::tensors, "tensor");
  const Json header = located("safetensors header", [&] { return parse_json(text, most_values); });

  Model model;
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == metadata_key) {
      model.metadata = parse_metadata(item.value(), input.context);
    } else {
      entries.push_back(
          located(tensor_label(item.key()), [&] { return parse_entry(item.key(), item.value()); }));
    }
  }

  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::tie(e.begin, e.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail<FormatError>("{} {} (its data_offsets start at {}, not {})", tensor_label(entry.name),
                        entry.begin < covered ? "overlaps another" : "follows a gap", entry.begin,
                        covered);
    }
    covered = checked_add(covered, entry.end - entry.begin);
  }
  const std::uint64_t data_start = 8 + header_bytes;
  input.bytes->require(data_start, covered);
  if (const std::uint64_t extra = input.bytes->size() - data_start - covered; extra > 0) {
    input.context.warn(fmt::format("ignored {} after the last tensor", counted(extra, "byte")));
  }

  for (Entry& entry : entries) {
    model.add(std::move(entry.name), stored_tensor(entry.dtype, std::move(entry.shape), input.bytes,
                                                   data_start + entry.begin));
  }
  return model;
}

}  // namespace weightcast::safetensors
