#pragma once

// Turns the chunks of many tensors, and the first passes that they need, into the tasks of a job.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/chunks.h"
#include "core/job/parallel.h"

namespace weightcast {

/// Something to be read in chunks: usually one tensor.
struct ChunkedTensor {
  std::uint64_t elements;
  std::uint64_t chunk_length;
  std::uint64_t bytes;  ///< Its share of the progress.
  /// The first passes of these tensors are run before the chunks, and their errors give `name`.
  std::vector<Tensor> reads{};
  std::string_view name{};
};

inline ChunkedTensor chunked(const Tensor& tensor) {
  return {tensor.elements(), chunk_length(tensor), tensor.stored_bytes()};
}

inline ChunkedTensor chunked(const Tensor& tensor, std::string_view name) {
  return {tensor.elements(), chunk_length(tensor), tensor.stored_bytes(), {tensor}, name};
}

using ChunkWork = std::function<void(std::size_t index, Range range, Workspace&)>;

/// A job that runs `work` on every chunk. It must not outlive `to_read`. Errors name `model`.
Job chunk_job(std::string_view activity, std::span<const ChunkedTensor> to_read, ChunkWork work,
              const std::filesystem::path& model = {});

}  // namespace weightcast
