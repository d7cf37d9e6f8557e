// `inspect`: lists and counts a model's tensors, with hashes and statistics if they are asked for.

#include "weightcast/inspect.h"

#include "core/text/text.h"
#include "examine/measure.h"
#include "examine/recognise.h"

namespace weightcast {

void Tally::add(const Tensor& tensor) {
  ++tensors;
  parameters += tensor.elements();
  bytes += tensor.stored_bytes();
}

Inspection inspect(const Model& model, const InspectOptions& options, const Context& context) {
  Inspection result{.origin = model.origin,
                    .metadata = model.metadata,
                    .config = model.config,
                    .components = model.components,
                    .exported = describe_export(model),
                    .lora = describe_lora(model, context)};
  add_identity(model, result, context);
  std::vector<NamedTensor> readable;
  std::vector<std::size_t> positions;
  for (const NamedTensor& entry : model.tensors()) {
    if (!entry.name.starts_with(options.prefix)) continue;
    if (entry.tensor.source().obstacle().empty()) {
      readable.push_back(entry);
      positions.push_back(result.tensors.size());
    }
    result.tensors.push_back({entry});
    result.tensors.back().is_packed = model.origin.is_raw && entry.tensor.encoding() != nullptr;
    result.total.add(entry.tensor);
    result.types[std::string(entry.tensor.stored_type())].add(entry.tensor);
    if (entry.tied_to && entry.tied_to->starts_with(options.prefix)) result.tied.add(entry.tensor);
  }
  if (result.tensors.empty() && !options.prefix.empty()) {
    context.warn("no tensor's name starts with " + quote(options.prefix));
  }

  if (options.hash) {
    std::vector<NamedTensor> stored = readable;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      Tensor& tensor = stored[i].tensor;
      if (result.tensors[positions[i]].is_packed) {
        tensor = Tensor(tensor.encoding()->parts.front().tensor);
      }
    }
    const auto hashes = sha256_of(stored, model.origin.path, context);
    for (std::size_t i = 0; i < positions.size(); ++i) {
      result.tensors[positions[i]].sha256 = hashes[i];
    }
  }
  if (options.stats) {
    const auto stats = stats_of(readable, model.origin.path, context);
    for (std::size_t i = 0; i < positions.size(); ++i) {
      result.tensors[positions[i]].stats = stats[i];
    }
  }
  return result;
}

}  // namespace weightcast
