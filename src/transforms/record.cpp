#include "transforms/record.h"

#include <unordered_map>

namespace weightcast {

void describe(std::span<PlannedTensor> tensors, std::span<const TensorRecord> records,
              bool takes_names) {
  // Names change when encodings are expanded and graphs are laid out, but sources do not.
  std::unordered_map<const TensorSource*, const TensorRecord*> by_source;
  std::unordered_map<const TensorSource*, const TensorRecord*> by_part;
  for (const TensorRecord& record : records) {
    const Encoding* encoding = record.result.encoding();
    if (encoding != nullptr && !takes_names) {
      for (const Encoding::Part& part : encoding->parts) {
        by_part.emplace(&part.tensor.source(), &record);
      }
    }
    if (encoding != nullptr && !record.is_recoded) continue;  // Each part is copied as itself.
    const Tensor& stored = encoding != nullptr ? encoding->parts.front().tensor : record.result;
    by_source.emplace(&stored.source(), &record);
  }
  for (PlannedTensor& planned : tensors) {
    if (const auto whole = by_part.find(&planned.tensor.source()); whole != by_part.end()) {
      planned.weight = whole->second->result;
      // New scales are not read from the input.
      if (whole->second->is_recoded && !planned.tensor.shape().empty()) planned.source_bytes = 0;
    }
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
