#include <algorithm>
#include <array>
#include <functional>

#include "core/chunks.h"
#include "memory_files.h"
#include "open/opening.h"
#include "targets.h"
#include "weightcast/weightcast.h"

namespace weightcast::fuzz {
namespace {

/// A small file may rightly stand for gigabytes, which would only make the fuzzer slow.
constexpr std::uint64_t most_elements = 1 << 16;

void read_ends(const Tensor& tensor) {
  const std::uint64_t count = std::min(tensor.elements(), 4 * common_block);
  std::vector<std::byte> bytes(byte_size(tensor.dtype(), count));
  Workspace workspace;
  tensor.read({0, count}, bytes, workspace);
  tensor.read({tensor.elements() - count, count}, bytes, workspace);
}

void try_conversion(const Model& model, const char* output, const ConvertOptions& options) {
  const Plan planned = plan(model, output, options);
  to_json(planned);
  for (const PlannedTensor& entry : planned.tensors) read_ends(entry.tensor);
}

const char* graph_name(const Model& model) {
  return model.origin.format == "onnx" ? "fuzzed.onnx" : "fuzzed.xml";
}

using Use = void (*)(const Model& model);

// Planning writes nothing.
constexpr auto uses = std::to_array<Use>({
    [](const Model& model) { to_json(inspect(model)); },
    [](const Model& model) { try_conversion(model, "fuzzed.safetensors", {.type = "f16"}); },
    [](const Model& model) { try_conversion(model, "fuzzed.gguf", {.type = "q8_0"}); },
    [](const Model& model) { try_conversion(model, "fuzzed.pdparams", {}); },
    [](const Model& model) { try_conversion(model, "fuzzed/", {}); },
});

constexpr auto graph_uses = std::to_array<Use>({
    [](const Model& model) { try_conversion(model, graph_name(model), {}); },
    [](const Model& model) { try_conversion(model, graph_name(model), {.type = "f16"}); },
    [](const Model& model) { try_conversion(model, graph_name(model), {.type = "int8"}); },
    [](const Model& model) { try_conversion(model, graph_name(model), {.type = "int4"}); },
    [](const Model& model) { try_conversion(with_weights(model, model), graph_name(model), {}); },
});

/// Doing everything to every input would be slow, so its hash picks what is done.
void use(const MemoryFiles& files, const std::filesystem::path& path, std::size_t hash) {
  const auto pick = [&](std::size_t choices) {
    return std::exchange(hash, hash / choices) % choices;
  };
  const OpenOptions options{.raw = pick(8) == 0};
  const Context context{.threads = 1};
  Model model;
  const Opening opening{
      .options = options, .context = context, .strict = pick(16) == 0, .files = files};
  if (!attempt([&] { model = opening.at(path); })) return;
  model.origin.is_raw = options.raw;

  std::uint64_t elements = 0;
  for (const NamedTensor& entry : model.tensors()) {
    attempt([&] { read_ends(entry.tensor); });
    elements += entry.tensor.elements();
  }
  if (elements > most_elements) return;
  const bool as_graph = !model.origin.graphs.empty() && pick(2) == 0;
  attempt([&] {
    as_graph ? graph_uses[pick(graph_uses.size())](model) : uses[pick(uses.size())](model);
  });
}

}  // namespace

void use_file(std::string_view input) {
  const MemoryFiles files(input);
  use(files, files.first(), std::hash<std::string_view>()(input));
}

void use_folder(std::string_view input) {
  use(MemoryFiles(input), MemoryFiles::folder, std::hash<std::string_view>()(input));
}

}  // namespace weightcast::fuzz
