#pragma once

// A band is a run of one weight that a thread reads once for everything that is stored from it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "weightcast/tensor.h"

namespace weightcast {

/// A stored tensor whose bytes lie in equal runs, one for each `tile_rows` rows of the weight.
struct BandedPart {
  DType dtype;
  Shape shape;
  std::uint64_t tile_rows = 1;
};

/// Fills each part's bytes for `rows`, which start at a whole tile of every part. The buffers are
/// aligned and zeroed. The loss counts for the first part.
using EncodeBand =
    std::function<void(Range rows, std::span<const std::span<std::byte>> parts, Workspace&)>;

/// Tensors, such as codes and scales, that come from one encoding of the rows of `inputs[0]`. The
/// other inputs are whatever else `encode` reads.
std::vector<Tensor> encode_in_bands(std::vector<Tensor> inputs,
                                    const std::vector<BandedPart>& parts, EncodeBand encode);

/// The bytes of each part for one band, in memory on loan from a workspace.
struct EncodedBand {
  std::vector<std::span<std::byte>> parts;
  /// Where each run of bytes belongs in its part.
  std::vector<std::uint64_t> offsets;
  std::list<Scratch<std::byte>> loans;

  std::span<std::byte> add_part(std::uint64_t offset, std::size_t bytes, Workspace& workspace) {
    offsets.push_back(offset);
    return parts.emplace_back(loans.emplace_back(workspace, bytes).span());
  }
};

/// What the parts of `encode_in_bands` share.
struct BandEncoder {
  /// The bytes of one part that stand for so many elements of the weight.
  struct Tile {
    std::uint64_t elements;
    std::uint64_t bytes;
  };

  std::vector<Tensor> inputs;
  EncodeBand encode;
  std::vector<Tile> tiles{};
  /// The elements of the shortest band that suits every part.
  std::uint64_t step = 1;

  /// `band` counts elements of the weight, and starts at a multiple of `step`.
  EncodedBand run(Range band, Workspace& workspace) const;
};

/// The source of one part. Read by itself, it encodes the rows that cover the range.
struct BandedSource final : TensorSource {
  BandedSource(std::shared_ptr<const BandEncoder> shared, std::size_t index, DType type)
      : encoder(std::move(shared)), part(index), dtype(type) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override;
  std::vector<Tensor> inputs() const override { return encoder->inputs; }

  std::shared_ptr<const BandEncoder> encoder;
  std::size_t part;
  DType dtype;
};

/// Reads a band of a weight, and answers the workspace's reads inside it until the end of the
/// scope.
class KeptBand {
 public:
  KeptBand(const Tensor& weight, Range band, Workspace& workspace);
  ~KeptBand() { workspace_.kept_ = nullptr; }
  KeptBand(const KeptBand&) = delete;
  KeptBand& operator=(const KeptBand&) = delete;

  /// False if the band does not hold this range of this tensor.
  bool serve(const Tensor& tensor, Range range, std::span<std::byte> out) const;

 private:
  const TensorSource* source_;
  Range band_;
  Workspace& workspace_;
  Scratch<std::byte> bytes_;
};

}  // namespace weightcast
