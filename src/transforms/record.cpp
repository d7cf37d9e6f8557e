#include "transforms/record.h"

#include <unordered_map>

namespace weightcast {

void describe(std::span<PlannedTensor> tensors, std::span<const TensorRecord> records,
              bool takes_names) {
  // Names change when encodings are expanded and graphs are laid out, but sources do not.
  std::unordered_map<const TensorSource*, const TensorRecord*> by_source;
  for (const TensorRecord& record : records) {
    const Encoding* encoding = record.result.encoding();
    if (encoding != nullptr && !record.is_recoded) continue;  // Each part is copied as itself.
    const Tensor& stored = encoding != nullptr ? encoding->parts.front().tensor : record.result;
    by_source.emplace(&stored.source(), &record);
  }
  for (PlannedTensor& planned : tensors) {
    const auto found = by_source.find(&planned.tensor.source());
    if (found == by_source.end()) continue;
    const TensorRecord& record = *found->second;
    if (takes_names) planned.name = record.name;
    planned.source_type = record.source.stored_type();
    planned.source_bytes = record.source.stored_bytes();
    planned.recoded = record.is_recoded;
    planned.reason = record.choice.reason;
  }
}

std::vector<PatchedTensor> patches_in(std::span<const TensorRecord> records) {
  std::vector<PatchedTensor> patches;
  for (const TensorRecord& record : records) {
    if (record.patch) patches.push_back(*record.patch);
  }
  return patches;
}

}  // namespace weightcast
