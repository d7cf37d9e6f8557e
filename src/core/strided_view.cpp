#include "core/strided_view.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

// Reading through a gap this small is cheaper than a second system call.
constexpr std::uint64_t cheap_gap_bytes = 2048;
// Elements are rearranged in a buffer that fits the second-level cache.
constexpr std::uint64_t staging_bytes = std::uint64_t{256} << 10;
// A transpose makes one read for each column, so its time stays linear only if each read covers
// many rows. `largest_grain` caps such a band of rows, to bound memory.
constexpr std::uint64_t transposed_rows = 256;
constexpr std::uint64_t largest_grain = std::uint64_t{9} << 20;
constexpr std::uint64_t cache_line = 64;

/// One dimension of a box of elements, with its step in the storage and in the output.
struct Axis {
  std::uint64_t extent;
  std::uint64_t from;
  std::uint64_t to;
};
using Box = std::vector<Axis>;

/// Calls `visit(from, to)` with the two offsets of each point of a box.
template <typename Visit>
void walk(std::span<const Axis> box, std::uint64_t from, std::uint64_t to, const Visit& visit) {
  if (box.empty()) return visit(from, to);
  const Axis axis = box.front();
  if (box.size() == 1) {
    for (std::uint64_t i = 0; i < axis.extent; ++i) visit(from + i * axis.from, to + i * axis.to);
    return;
  }
  for (std::uint64_t i = 0; i < axis.extent; ++i) {
    walk(box.subspan(1), from + i * axis.from, to + i * axis.to, visit);
  }
}

template <std::size_t Width>
void scatter(const Box& box, const std::byte* staged, std::byte* out) {
  walk(box, 0, 0, [=](std::uint64_t from, std::uint64_t to) {
    std::memcpy(out + to * Width, staged + from * Width, Width);
  });
}

/// Drops the axes of extent 1, whose stride is arbitrary, and fuses neighbours that step as one.
Box simplify(const View& view) {
  Box box;
  std::uint64_t inner = 1;
  for (std::size_t k = view.shape.size(); k-- > 0;) {
    if (view.shape[k] == 1) continue;
    if (!box.empty() && view.strides[k] == box.back().from * box.back().extent) {
      box.back().extent *= view.shape[k];
    } else {
      box.push_back({view.shape[k], view.strides[k], inner});
    }
    inner *= view.shape[k];
  }
  std::ranges::reverse(box);
  return box;
}

class StridedSource final : public TensorSource {
 public:
  StridedSource(Tensor storage, const View& view)
      : storage_(std::move(storage)),
        width_(info(storage_.dtype()).block_bytes),
        offset_(view.offset),
        axes_(simplify(view)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    if (axes_.empty() || (axes_.size() == 1 && axes_[0].from == 1)) {
      return storage_.read({offset_ + range.first, range.count}, out, workspace);
    }
    for (std::uint64_t done = 0; done < range.count;) {
      const std::uint64_t first = range.first + done;
      const Box box = largest_box({first, range.count - done});
      gather(box, position_of(first), out.data() + done * width_, workspace);
      done += box.front().extent * box.front().to;
    }
  }

  std::vector<Tensor> inputs() const override { return {storage_}; }

  std::uint64_t grain() const override {
    std::uint64_t wanted = storage_.source().grain();
    if (!std::ranges::is_sorted(axes_, std::greater{}, &Axis::from)) {
      const Axis densest = std::ranges::min(
          axes_, {}, [](const Axis& axis) { return std::pair(axis.from == 0, axis.from); });
      wanted = std::max(wanted, densest.to * std::min(densest.extent, transposed_rows));
    }
    return std::min(wanted, largest_grain);
  }

 private:
  std::uint64_t position_of(std::uint64_t element) const {
    std::uint64_t position = offset_;
    for (const Axis& axis : axes_) position += element / axis.to % axis.extent * axis.from;
    return position;
  }

  /// The largest box that starts where the range does and stays inside it.
  Box largest_box(Range range) const {
    const auto outermost = std::ranges::find_if(axes_, [&](const Axis& axis) {
      return range.first % axis.to == 0 && axis.to <= range.count;
    });
    Box box(outermost, axes_.end());
    Axis& axis = box.front();
    axis.extent =
        std::min(range.count / axis.to, axis.extent - range.first / axis.to % axis.extent);
    return box;
  }

  /// Reads the runs of storage that a box touches side by side into a buffer, and rearranges them
  /// from there. A box too large for the buffer is halved across its widest stride.
  void gather(Box box, std::uint64_t start, std::byte* out, Workspace& workspace) const {
    std::vector<Axis*> by_stride;
    for (Axis& axis : box) {
      if (axis.extent > 1) by_stride.push_back(&axis);
    }
    std::ranges::stable_sort(by_stride, {}, &Axis::from);

    std::uint64_t run = 1;
    auto outer = by_stride.begin();
    for (; outer != by_stride.end() && (*outer)->from <= run + cheap_gap_bytes / width_; ++outer) {
      run += ((*outer)->extent - 1) * (*outer)->from;
    }
    Box runs;
    // Runs that lay a power of two apart would all compete for the same few cache sets.
    std::uint64_t staged = run + (run * width_ % (2 * cache_line) == 0 ? cache_line / width_ : 0);
    for (auto axis = outer; axis != by_stride.end(); ++axis) {
      runs.insert(runs.begin(), {(*axis)->extent, (*axis)->from, staged});
      staged = checked_multiply(staged, (*axis)->extent);
    }

    if (staged * width_ > staging_bytes) {
      Axis& widest = *by_stride.back();
      const std::uint64_t half = widest.extent / 2;
      const std::uint64_t rest = std::exchange(widest.extent, half) - half;
      gather(box, start, out, workspace);
      widest.extent = rest;
      return gather(box, start + half * widest.from, out + half * widest.to * width_, workspace);
    }

    const Scratch<std::byte> buffer(workspace, staged * width_);
    walk(runs, start, 0, [&](std::uint64_t from, std::uint64_t to) {
      storage_.read({from, run}, buffer.span().subspan(to * width_), workspace);
    });
    for (std::size_t k = runs.size(); k-- > 0;) (*outer++)->from = runs[k].to;
    switch (width_) {
      case 1: return scatter<1>(box, buffer.data(), out);
      case 2: return scatter<2>(box, buffer.data(), out);
      case 4: return scatter<4>(box, buffer.data(), out);
      case 8: return scatter<8>(box, buffer.data(), out);
      default: return scatter<16>(box, buffer.data(), out);
    }
  }

  Tensor storage_;
  std::size_t width_;
  std::uint64_t offset_;
  Box axes_;
};

bool is_contiguous(const View& view) {
  std::uint64_t stride = 1;
  for (std::size_t k = view.shape.size(); k-- > 0; stride *= view.shape[k]) {
    if (view.shape[k] > 1 && view.strides[k] != stride) return false;
  }
  return true;
}

}  // namespace

Tensor strided_view(const Tensor& storage, const View& view) {
  if (info(storage.dtype()).block_elements != 1) {
    fail<UsageError>("{} elements cannot be addressed one by one", name_of(storage.dtype()));
  }
  if (view.shape.size() != view.strides.size()) {
    fail<FormatError>("shape {} does not go with strides {}", shape_text(view.shape),
                      shape_text(view.strides));
  }
  const std::uint64_t elements = checked_elements(storage.dtype(), view.shape);
  if (elements == 0) return Tensor::from_bytes(storage.dtype(), view.shape, {});

  std::uint64_t last = view.offset;
  for (std::size_t k = 0; k < view.shape.size(); ++k) {
    last = checked_add(last, checked_multiply(view.shape[k] - 1, view.strides[k]));
  }
  if (last >= storage.elements()) {
    fail<FormatError>("shape {} with strides {} at offset {} reaches outside its storage of {}",
                      shape_text(view.shape), shape_text(view.strides), view.offset,
                      counted(storage.elements(), "element"));
  }
  if (const std::optional<Extent> extent = extent_of(storage); extent && is_contiguous(view)) {
    return stored_tensor(storage.dtype(), view.shape, extent->bytes,
                         extent->offset + byte_size(storage.dtype(), view.offset));
  }
  // Zero strides let a tiny storage stand for a tensor of any size.
  limits::check_expansion(storage.bytes(), byte_size(storage.dtype(), elements));
  return {storage.dtype(), view.shape, std::make_shared<StridedSource>(storage, view)};
}

std::vector<std::uint64_t> column_major_strides(const Shape& shape) {
  std::vector<std::uint64_t> strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), std::uint64_t{1},
                      std::multiplies{});
  return strides;
}

}  // namespace weightcast
