#include "transforms/moved_codes.h"

#include <algorithm>
#include <utility>

#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"

namespace weightcast {
namespace {

class MovedCodes final : public TensorSource {
 public:
  MovedCodes(Tensor blocks, Difference change)
      : blocks_(std::move(blocks)), change_(std::move(change)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const kernels::KernelSet& kernels = kernels::active_kernels();
    // The error that counts is that of the result, and not that of the blocks it starts from.
    const Loss before = std::exchange(workspace.loss, {});
    blocks_.read(range, out, workspace);
    const std::uint64_t clamped = std::exchange(workspace.loss, before).clamped;

    const Scratch<float> exact(workspace, range.count);
    const Scratch<float> other(workspace, range.count);
    kernels::read_floats(change_.after, range.first, exact.span(), workspace);
    kernels::read_floats(change_.before, range.first, other.span(), workspace);
    std::ranges::transform(exact.span(), other.span(), other.data(), std::minus());
    kernels::add_unbiased(blocks_.dtype(), range.first, other.span(), out.data());
    kernels::decode(blocks_.dtype(), out.data(), other.span());
    workspace.loss += kernels.compare(exact.data(), other.data(), range.count);
    workspace.loss.clamped += clamped;
  }

  Element made_from(std::uint64_t index) const override { return {&change_.after, index}; }
  std::vector<Tensor> inputs() const override { return {change_.after, change_.before, blocks_}; }

 private:
  Tensor blocks_;
  Difference change_;
};

}  // namespace

Tensor with_moved_codes(const Tensor& blocks, Difference change) {
  return {blocks.dtype(), blocks.shape(), std::make_shared<MovedCodes>(blocks, std::move(change))};
}

}  // namespace weightcast
