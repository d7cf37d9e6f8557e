#include "core/job/bands.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/chunks.h"
#include "core/sizes.h"

namespace weightcast {

std::vector<Tensor> encode_in_bands(std::vector<Tensor> inputs,
                                    const std::vector<BandedPart>& parts, EncodeBand encode) {
  const auto encoder =
      std::make_shared<BandEncoder>(BandEncoder{std::move(inputs), std::move(encode)});
  const Tensor& weight = encoder->inputs.front();
  std::vector<Tensor> tensors;
  for (const auto& [dtype, shape, tile_rows] : parts) {
    const Tensor& part = tensors.emplace_back(
        dtype, shape, std::make_shared<BandedSource>(encoder, tensors.size(), dtype));
    const std::uint64_t elements = std::max<std::uint64_t>(tile_rows * weight.shape().back(), 1);
    const std::uint64_t tiles = round_up(weight.elements(), elements) / elements;
    encoder->tiles.push_back({elements, tiles == 0 ? 0 : part.bytes() / tiles});
    encoder->step = std::lcm(encoder->step, elements);
  }
  return tensors;
}

EncodedBand BandEncoder::run(Range band, Workspace& workspace) const {
  EncodedBand encoded;
  for (const auto [elements, bytes] : tiles) {
    const std::uint64_t size = round_up(band.count, elements) / elements * bytes;
    std::ranges::fill(encoded.add_part(band.first / elements * bytes, size, workspace),
                      std::byte{0});
  }
  const std::uint64_t columns = inputs.front().shape().back();
  encode({band.first / columns, band.count / columns}, encoded.parts, workspace);
  return encoded;
}

void BandedSource::read(Range range, std::span<std::byte> out, Workspace& workspace) const {
  const Tensor& weight = encoder->inputs.front();
  const BandEncoder::Tile tile = encoder->tiles[part];
  const std::uint64_t step = encoder->step;
  const std::uint64_t start = byte_size(dtype, range.first);
  const std::uint64_t end = start + out.size();
  const std::uint64_t first = start / tile.bytes * tile.elements / step * step;
  const std::uint64_t last = std::min(
      weight.elements(), round_up(round_up(end, tile.bytes) / tile.bytes * tile.elements, step));
  const Loss before = workspace.loss;
  for (const Range band : cut(last - first, round_up(chunk_length(weight), step))) {
    const EncodedBand encoded = encoder->run({first + band.first, band.count}, workspace);
    const std::uint64_t offset = encoded.offsets[part];
    const std::uint64_t from = std::max(start, offset);
    const std::uint64_t to = std::min(end, offset + encoded.parts[part].size());
    std::ranges::copy(encoded.parts[part].subspan(from - offset, to - from), &out[from - start]);
  }
  if (part > 0) workspace.loss = before;
}

KeptBand::KeptBand(const Tensor& weight, Range band, Workspace& workspace)
    : source_(&weight.source()),
      band_(band),
      workspace_(workspace),
      bytes_(workspace, byte_size(weight.dtype(), band.count)) {
  weight.read(band, bytes_.span(), workspace);
  workspace.kept_ = this;
}

bool KeptBand::serve(const Tensor& tensor, Range range, std::span<std::byte> out) const {
  if (&tensor.source() != source_ || range.first < band_.first ||
      range.first + range.count > band_.first + band_.count) {
    return false;
  }
  std::copy_n(bytes_.data() + byte_size(tensor.dtype(), range.first - band_.first), out.size(),
              out.data());
  return true;
}

}  // namespace weightcast
