#include "convert/execute/schedule.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/chunks.h"
#include "core/stored_tensor.h"

namespace weightcast {
namespace {

/// One stretch for each encoder, and for each tensor that has none.
std::vector<Stretch> whole_stretches(std::span<const Plan> plans) {
  std::vector<Stretch> stretches;
  std::unordered_map<const void*, std::size_t> by_maker;
  for (std::size_t plan = 0; plan < plans.size(); ++plan) {
    for (std::size_t i = 0; i < plans[plan].tensors.size(); ++i) {
      const PlannedTensor& planned = plans[plan].tensors[i];
      if (planned.place.shared || planned.tensor.elements() == 0) continue;
      const auto* banded = dynamic_cast<const BandedSource*>(&planned.tensor.source());
      const BandEncoder* encoder = banded != nullptr ? banded->encoder.get() : nullptr;
      const void* maker = &planned.tensor.source();
      const auto [found, is_new] =
          by_maker.try_emplace(encoder != nullptr ? encoder : maker, stretches.size());
      if (is_new) {
        stretches.push_back({encoder != nullptr ? encoder->inputs[0] : planned.tensor, encoder});
      }
      stretches[found->second].outlets.push_back({plan, i, banded != nullptr ? banded->part : 0});
    }
  }
  return stretches;
}

/// Follows an element through casts, cuts and joins to the weight that it comes from.
Element origin_of(Element element) {
  const Element earlier = element.tensor->source().made_from(element.index);
  return earlier.tensor == nullptr ? element : origin_of(earlier);
}

/// Where the values that a tensor is mainly computed from are stored; null bytes if nowhere.
Extent stored_at(const Tensor& tensor) {
  if (std::optional<Extent> extent = extent_of(tensor)) return *extent;
  const std::vector<Tensor> inputs = tensor.source().inputs();
  return inputs.empty() ? Extent() : stored_at(inputs.front());
}

/// Plans may order their tensors differently, and a file that is streamed is best read forwards.
std::vector<ScheduledWeight> in_stored_order(std::vector<ScheduledWeight> weights) {
  std::map<const ByteSource*, std::size_t> files;
  std::multimap<std::pair<std::size_t, std::uint64_t>, ScheduledWeight> by_place;
  for (ScheduledWeight& each : weights) {
    const Extent extent = stored_at(each.weight);
    const std::size_t file = files.try_emplace(extent.bytes.get(), files.size()).first->second;
    by_place.emplace(std::pair(file, extent.offset), std::move(each));
  }
  weights.clear();
  for (auto& [place, each] : by_place) weights.push_back(std::move(each));
  return weights;
}

}  // namespace

std::uint64_t Stretch::step() const { return encoder != nullptr ? encoder->step : common_block; }

Range Stretch::within(Range band) const {
  const auto reached_at = [&](std::uint64_t element) {
    return std::min(round_up(std::max(element, start) - start, step()), range.count);
  };
  const std::uint64_t first = reached_at(band.first);
  return {range.first + first, reached_at(band.first + band.count) - first};
}

EncodedBand Stretch::encode(Range piece, Workspace& workspace) const {
  if (encoder != nullptr) return encoder->run(piece, workspace);
  EncodedBand band;
  const DType dtype = values.dtype();
  values.read(
      piece, band.add_part(byte_size(dtype, piece.first), byte_size(dtype, piece.count), workspace),
      workspace);
  return band;
}

std::uint64_t ScheduledWeight::band_length() const {
  std::uint64_t length = 0;
  std::uint64_t step = info(weight.dtype()).block_elements;
  for (const Stretch& stretch : stretches) {
    length = std::max(length, chunk_length(stretch.values));
    step = std::lcm(step, stretch.step());
  }
  return round_up(length, step);
}

std::vector<ScheduledWeight> schedule(std::span<const Plan> plans) {
  std::vector<ScheduledWeight> weights;
  std::unordered_map<const TensorSource*, std::size_t> by_source;
  for (Stretch& stretch : whole_stretches(plans)) {
    if (plans.size() == 1) {
      weights.push_back({stretch.values, {stretch}});
      continue;
    }
    const std::uint64_t elements = stretch.values.elements();
    for (std::uint64_t first = 0; first < elements; first += stretch.range.count) {
      const auto [weight, start] = origin_of({&stretch.values, first});
      const std::uint64_t rest = round_up(weight->elements() - start, stretch.step());
      stretch.range = {first, std::min(rest, elements - first)};
      stretch.start = start;
      const auto [found, is_new] = by_source.try_emplace(&weight->source(), weights.size());
      if (is_new) weights.push_back({*weight});
      weights[found->second].stretches.push_back(stretch);
    }
  }
  return plans.size() == 1 ? std::move(weights) : in_stored_order(std::move(weights));
}

}  // namespace weightcast
