#pragma once

// `Tensor`, a lazy handle on typed values, and the sources that supply its bytes.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/dtype.h"
#include "weightcast/workspace.h"

namespace weightcast {

/// Row-major extents of any rank. An empty shape is a scalar.
using Shape = std::vector<std::uint64_t>;

/// A run of elements in row-major order.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

struct Encoding;
class Tensor;

/// One element of a tensor, by its row-major index.
struct Element {
  const Tensor* tensor = nullptr;
  std::uint64_t index = 0;
};

/// Where a tensor's bytes come from: a file, memory, or another tensor. Sources are immutable, and
/// many threads read one at the same time.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  /// Fills `out` with the contiguous little-endian bytes of `range`. The range is not empty, lies
  /// inside the tensor and covers whole blocks; `out` has exactly its size and any alignment.
  virtual void read(Range range, std::span<std::byte> out, Workspace& workspace) const = 0;

  /// How many elements a read should ask for to be cheap per element; 0 if any number is. By
  /// default, what suits the first input.
  virtual std::uint64_t grain() const;

  /// Why the tensor can be listed but not read; empty if it can be read.
  virtual std::string_view obstacle() const { return {}; }

  /// How the values are stored, if not simply as the tensor's type.
  virtual const Encoding* encoding() const { return nullptr; }

  /// For a cast, cut or join of other tensors, the element that this one comes from. Outputs that
  /// lead back to one weight share its reads.
  virtual Element made_from(std::uint64_t /*index*/) const { return {}; }

  /// The tensors that a read reads in turn, by default the one that `made_from` names. Through
  /// these, a job finds the first passes that it should run ahead.
  virtual std::vector<Tensor> inputs() const;
};

/// A cheap, immutable handle on a tensor. No data is touched until it is read.
class Tensor {
 public:
  /// Throws `FormatError` if the size overflows or the elements do not fill whole blocks.
  Tensor(DType dtype, Shape shape, std::shared_ptr<const TensorSource> source);

  /// A tensor that owns its contiguous little-endian bytes.
  static Tensor from_bytes(DType dtype, Shape shape, std::vector<std::byte> bytes);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::uint64_t elements() const { return elements_; }
  std::uint64_t bytes() const { return byte_size(dtype_, elements_); }
  const TensorSource& source() const { return *source_; }
  const Encoding* encoding() const { return source_->encoding(); }

  /// The name and size of the tensor as stored: its encoding's if it has one, else its type's.
  std::string_view stored_type() const;
  std::uint64_t stored_bytes() const;

  /// A view of this tensor under another shape with as many elements.
  Tensor reshaped(Shape shape) const;

  /// Fills the start of `out` with `range`, which must cover whole blocks.
  void read(Range range, std::span<std::byte> out, Workspace& workspace) const;

  /// The whole tensor in memory.
  std::vector<std::byte> read_all() const;

 private:
  DType dtype_;
  Shape shape_;
  std::uint64_t elements_;
  std::shared_ptr<const TensorSource> source_;
};

/// Several stored tensors that make one weight, as in scaled FP8 or NF4. The weight reads as F32,
/// with every scale applied; the parts let it be written back untouched.
struct Encoding {
  struct Part {
    std::string name;  ///< What takes the place of "weight" at the end of the weight's name.
    Tensor tensor;
  };

  std::string name;
  std::vector<Part> parts;
  /// Whether other programs would understand the parts if they were written out side by side.
  bool portable = true;
  /// ComfyUI's two ways of announcing an encoding for a whole file: the layer's entry in the
  /// metadata, as JSON, and a marker tensor under its full name.
  std::string description{};
  std::optional<Part> marker{};
};

}  // namespace weightcast
