#include "examine/measure.h"

#include <cmath>

#include "core/derived_tensors.h"
#include "core/place.h"
#include "hub/digest.h"
#include "io/chunk_pass.h"
#include "kernels/numbers.h"

namespace weightcast {
namespace {

/// Sums about the mean, which stay accurate when the mean is far from zero.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;

  void operator+=(const Moments& other) {
    if (other.count > 0) {
      const double shift = other.mean - mean;
      const double share = other.count / (count + other.count);
      squares += other.squares + shift * share * count * shift;
      mean += shift * share;
      count += other.count;
    }
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    nans += other.nans;
    infinities += other.infinities;
  }

  Stats stats() const {
    if (count == 0) return {.nans = nans, .infinities = infinities};
    return {min, max, mean, std::sqrt(squares / count), nans, infinities};
  }
};

Moments moments_of(std::span<const double> values) {
  Moments moments;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? moments.nans : moments.infinities);
      continue;
    }
    ++moments.count;
    moments.mean += value;
    moments.min = std::min(moments.min, value);
    moments.max = std::max(moments.max, value);
  }
  if (moments.count > 0) moments.mean /= moments.count;
  for (const double value : values) {
    if (std::isfinite(value)) moments.squares += (value - moments.mean) * (value - moments.mean);
  }
  return moments;
}

}  // namespace

std::vector<std::string> sha256_of(std::span<const NamedTensor> tensors,
                                   const std::filesystem::path& model, const Context& context) {
  std::vector<std::string> hashes(tensors.size());
  std::uint64_t total = 0;
  std::uint64_t longest = 0;
  for (const NamedTensor& entry : tensors) {
    total += entry.tensor.bytes();
    longest = std::max(longest, chunk_length(entry.tensor));
  }
  const auto hash_one = [&](std::size_t i, Worker& worker) {
    const Tensor& tensor = tensors[i].tensor;
    on_tensor(model, tensors[i].name, [&] {
      require_readable(tensor);
      hub::Digest hash = hub::Digest::lfs();  // An LFS digest is plain SHA-256.
      for (const Range range : chunks_of(tensor)) {
        const Scratch<std::byte> buffer(worker.workspace, byte_size(tensor.dtype(), range.count));
        tensor.read(range, buffer.span(), worker.workspace);
        hash.add({reinterpret_cast<const char*>(buffer.data()), buffer.span().size()});
        worker.advance(buffer.span().size());
      }
      hashes[i] = hash.finish();
    });
  };
  io::run({"hashing", tensors.size(), total, hash_one, longest}, context);
  return hashes;
}

std::vector<std::optional<Stats>> stats_of(std::span<const NamedTensor> tensors,
                                           const std::filesystem::path& model,
                                           const Context& context) {
  std::vector<ChunkedTensor> to_read;
  for (const NamedTensor& entry : tensors) to_read.push_back(chunked(entry.tensor, entry.name));
  const auto sums = chunk_pass<Moments>(
      "reading", to_read, context,
      [&](std::size_t i, Range range, Workspace& workspace) {
        const DType dtype = tensors[i].tensor.dtype();
        const Scratch<std::byte> bytes(workspace, byte_size(dtype, range.count));
        on_tensor(model, tensors[i].name,
                  [&] { tensors[i].tensor.read(range, bytes.span(), workspace); });
        Moments moments;
        if (!kernels::is_decodable(dtype)) return moments;
        for (const Range tile : cut(range.count, kernels::tile_elements)) {
          const Scratch<double> values(workspace, tile.count * kernels::numbers_per_element(dtype));
          kernels::decode(dtype, bytes.data() + byte_size(dtype, tile.first), values.span());
          moments += moments_of(values.span());
        }
        return moments;
      },
      model);
  std::vector<std::optional<Stats>> stats(tensors.size());
  for (std::size_t i = 0; i < stats.size(); ++i) {
    if (kernels::is_decodable(tensors[i].tensor.dtype())) stats[i] = sums[i].stats();
  }
  return stats;
}

}  // namespace weightcast
