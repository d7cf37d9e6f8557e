#pragma once

// Scratch memory that a thread reuses while it reads tensors.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "weightcast/loss.h"

namespace weightcast {

class KeptBand;

/// What one thread carries from read to read: buffers to reuse, and a tally of what was lost.
class Workspace {
 public:
  /// Casts and quantizers add to this as they are read.
  Loss loss;

 private:
  template <typename T>
  friend class Scratch;
  friend class KeptBand;
  friend class Tensor;

  struct Buffer {
    std::unique_ptr<std::byte[]> memory;
    std::size_t capacity = 0;
  };

  void* push(std::size_t bytes);
  void pop() { --depth_; }

  std::vector<Buffer> buffers_;
  std::size_t depth_ = 0;
  const KeptBand* kept_ = nullptr;
};

/// Uninitialised, cache-line-aligned memory on loan from a workspace until the end of the scope.
template <typename T>
class Scratch {
 public:
  Scratch(Workspace& workspace, std::size_t count)
      : workspace_(workspace), span_(static_cast<T*>(workspace.push(count * sizeof(T))), count) {}
  ~Scratch() { workspace_.pop(); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::span<T> span() const { return span_; }
  T* data() const { return span_.data(); }

 private:
  Workspace& workspace_;
  std::span<T> span_;
};

}  // namespace weightcast
