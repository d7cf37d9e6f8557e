// Lays out a safetensors file, with its tensors in the order of the reference library.

#include <numeric>
#include <tuple>
#include <utility>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/safetensors/safetensors.h"
#include "formats/text_metadata.h"

namespace weightcast::safetensors {
namespace {

bool holds(DType dtype) { return std::ranges::count(types, dtype) > 0; }

Layout lay_out(const Model& model, const ShardInfo& /*shard_info*/) {
  const std::vector<NamedTensor>& tensors = model.tensors();
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    return std::tuple(std::ranges::find(types, tensors[i].tensor.dtype()),
                      std::string_view(tensors[i].name));
  });

  Layout layout;
  layout.places.resize(tensors.size());
  Metadata metadata = model.metadata;
  // accelerate rejects a file whose "format" is missing or is not the name of a framework.
  static const Pattern frameworks("^(pt|tf|flax|mlx|np|pd)$");
  Value& framework = metadata.emplace("format", "pt").first->second;
  if (!frameworks.found_in(to_text(framework))) {
    layout.notes.add(
        "safetensors reserves the key 'format', so its value moves to 'original_format'");
    metadata.emplace("original_format", std::exchange(framework, "pt"));
  }
  std::string json =
      fmt::format(R"({{"{}":{})", metadata_key, metadata_as_json(metadata, layout.notes));
  for (const std::size_t i : order) {
    const NamedTensor& entry = tensors[i];
    if (entry.name == metadata_key || !is_utf8(entry.name)) {
      fail<UnsupportedError>("safetensors cannot hold a tensor named {}", quote(entry.name));
    }
    layout.places[i] = layout.append(entry.tensor);
    json +=
        fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                    dump_json(entry.name), name_of(entry.tensor.dtype()),
                    fmt::join(entry.tensor.shape(), ","), layout.places[i].offset, layout.bytes);
  }
  json += '}';
  json.resize(round_up(json.size(), 8), ' ');
  if (json.size() > limits::header_bytes) {
    fail<UnsupportedError>("the header would take {} bytes, and safetensors allows {}",
                           with_commas(json.size()), with_commas(limits::header_bytes));
  }

  std::string length;
  append<std::uint64_t>(length, json.size());
  layout.prepend(length + json);
  return layout;
}

}  // namespace

const Writer writer{.holds = holds, .lay_out = lay_out, .holds_encodings = true};

}  // namespace weightcast::safetensors
