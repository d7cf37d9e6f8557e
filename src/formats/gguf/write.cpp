// Lays out a GGUF file of version 3, or one shard of it.

#include <algorithm>
#include <limits>
#include <map>

#include "core/byte_order.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "core/text/value_types.h"
#include "formats/gguf/gguf.h"

namespace weightcast::gguf {
namespace {

constexpr std::uint32_t version = 3;
constexpr std::uint32_t quantization_version = 2;
constexpr std::size_t longest_ggml_name = 63;
constexpr std::string_view file_type_key = "general.file_type";

constexpr auto mix_file_types = std::to_array<std::pair<std::string_view, std::uint32_t>>({
    {"Q3_K_S", 11},
    {"Q3_K_M", 12},
    {"Q3_K_L", 13},
    {"Q4_K_S", 14},
    {"Q4_K_M", 15},
    {"Q5_K_S", 16},
    {"Q5_K_M", 17},
});

const TensorType* find_type(DType dtype) {
  return std::ranges::find(tensor_types, dtype, &TensorType::dtype);
}

/// Few programs read ggml's FP8, so it is written only where a GGUF had it already.
bool holds(DType dtype) {
  return find_type(dtype) != tensor_types.end() && dtype != DType::F8_E4M3;
}

template <typename T>
void put(std::string& out, const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    append<std::uint64_t>(out, value.size());
    out += value;
  } else {
    append(out, value);
  }
}

template <typename T>
void put_typed(std::string& out, const T& value) {
  put(out, value_type_id<T>());
  put(out, value);
}

template <typename T>
void put_typed(std::string& out, const std::vector<T>& items) {
  put(out, value_type_id<Array>());
  put(out, value_type_id<T>());
  put<std::uint64_t>(out, items.size());
  for (const T& item : items) put(out, item);
}

/// The value of general.file_type: the mix's number, or else that of the type that holds the most
/// weights. Any quantized type wins over the others.
std::optional<std::uint32_t> file_type_of(const Model& model, std::string_view mix) {
  for (const auto& [name, file_type] : mix_file_types) {
    if (name == mix) return file_type;
  }
  std::map<DType, std::uint64_t> elements;
  for (const NamedTensor& entry : model.tensors()) {
    elements[entry.tensor.dtype()] += entry.tensor.elements();
  }
  const auto most = std::ranges::max_element(elements, {}, [](const auto& tally) {
    return std::pair(info(tally.first).kind == Kind::quantized, tally.second);
  });
  return most == elements.end() ? std::nullopt : find_type(most->first)->file_type;
}

/// The model's metadata, with the keys that describe the file itself updated for the new file.
Metadata metadata_for(const Model& model, std::string_view mix, Notes& notes) {
  Metadata metadata = model.metadata;
  if (metadata.erase("") > 0) {
    notes.add("GGUF allows no empty metadata key, so it is dropped");
  }
  std::erase_if(metadata, [&](const auto& entry) {
    const std::string& key = entry.first;
    return key == alignment_key || key.starts_with("split.") ||
           key.starts_with(true_shape_prefix) || key == file_type_key;
  });
  if (const auto given = model.metadata.find(file_type_key); given != model.metadata.end()) {
    if (const auto number = parse_value("u32", to_text(given->second))) {
      metadata.emplace(file_type_key, *number);
    }
  }
  const auto alignment = model.metadata.find(alignment_key);
  if (alignment != model.metadata.end() && to_text(alignment->second) != "32") {
    notes.add("general.alignment is dropped: weightcast aligns tensors to 32, the default");
  }
  if (const auto file_type = file_type_of(model, mix)) metadata.emplace(file_type_key, *file_type);
  metadata["general.quantization_version"] = quantization_version;
  return metadata;
}

void describe_shard(const ShardInfo& shard_info, Metadata& metadata) {
  if (shard_info.shards > std::numeric_limits<std::uint16_t>::max()) {
    fail<UnsupportedError>("GGUF cannot be split {} ways; raise --shard-size", shard_info.shards);
  }
  metadata[split_number_key] = static_cast<std::uint16_t>(shard_info.shard);
  metadata[split_count_key] = static_cast<std::uint16_t>(shard_info.shards);
  metadata[split_tensors_key] = static_cast<std::int32_t>(shard_info.whole.tensors().size());
}

/// Blocks may not cross rows, and ggml takes four dimensions. What breaks either rule is stored as
/// ComfyUI-GGUF stores it: in a shape that fits, with its true shape on record.
Shape stored_shape(const NamedTensor& entry, bool folds_ranks, Metadata& metadata) {
  Shape shape = entry.tensor.shape();
  const std::uint64_t block = info(entry.tensor.dtype()).block_elements;
  const bool rows_fit = shape.empty() || shape.back() % block == 0;
  if (rows_fit && (!folds_ranks || shape.size() <= highest_ggml_rank)) return shape;
  if (std::ranges::max(shape) > std::numeric_limits<std::int32_t>::max()) {
    fail<UnsupportedError>("{}: GGUF cannot record the shape {}", tensor_label(entry.name),
                           shape_text(shape));
  }
  metadata[std::string(true_shape_prefix) + entry.name] =
      std::vector<std::int32_t>(shape.begin(), shape.end());
  for (; shape.size() > highest_ggml_rank; shape.erase(shape.begin())) shape[1] *= shape[0];
  if (rows_fit) return shape;
  const std::uint64_t row = entry.tensor.elements() % common_block == 0 ? common_block : block;
  return {entry.tensor.elements() / row, row};
}

void note_ggml_limits(const Model& model, Notes& notes) {
  std::size_t long_names = 0;
  std::size_t high_ranks = 0;
  for (const NamedTensor& entry : model.tensors()) {
    if (entry.name.size() > longest_ggml_name) ++long_names;
    if (entry.tensor.shape().size() > highest_ggml_rank) ++high_ranks;
  }
  const auto note = [&](std::size_t count, std::size_t limit, std::string_view what) {
    if (count == 0) return;
    notes.add(
        fmt::format("{} with over {} {}: the gguf package reads this file, but llama.cpp will not",
                    counted(count, "tensor"), limit, what));
  };
  note(long_names, longest_ggml_name, "bytes of name");
  note(high_ranks, highest_ggml_rank, "dimensions");
}

Layout lay_out(const Model& model, const ShardInfo& shard_info) {
  Layout layout;
  Metadata metadata = shard_info.shard == 0
                          ? metadata_for(shard_info.whole, shard_info.mix, layout.notes)
                          : Metadata();
  if (shard_info.shards > 1) describe_shard(shard_info, metadata);
  if (shard_info.shard == 0 && !shard_info.is_checked) {
    note_ggml_limits(shard_info.whole, layout.notes);
  }

  std::string table;
  for (const NamedTensor& entry : model.tensors()) {
    const Shape shape = stored_shape(entry, shard_info.folds_ranks, metadata);
    if (shape != entry.tensor.shape()) layout.stored_shapes.emplace(entry.name, shape);
    put(table, entry.name);
    put(table, static_cast<std::uint32_t>(shape.size()));
    std::for_each(shape.rbegin(), shape.rend(), [&](std::uint64_t extent) { put(table, extent); });
    put(table, find_type(entry.tensor.dtype())->id);
    put(table, layout.bytes);
    layout.places.push_back(layout.append(entry.tensor));
    layout.bytes = round_up(layout.bytes, default_alignment);
  }

  std::string header(magic);
  put(header, version);
  put<std::uint64_t>(header, model.tensors().size());
  put<std::uint64_t>(header, metadata.size());
  for (const auto& [key, value] : metadata) {
    put(header, key);
    std::visit([&](const auto& held) { put_typed(header, held); }, value);
  }
  header += table;
  header.resize(round_up(header.size(), default_alignment));
  layout.prepend(header);
  return layout;
}

}  // namespace

const Writer writer{.holds = holds,
                    .lay_out = lay_out,
                    .sharding = Sharding::self_described,
                    .holds_metadata_types = true,
                    .wants_f32_parameters = true};

}  // namespace weightcast::gguf
