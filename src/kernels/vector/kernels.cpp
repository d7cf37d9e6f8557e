// Highway includes this file once for each instruction set. The -inl.h files are its parts: they
// are included nowhere else, and rely on the headers and the namespace that it opens for them.

#include "kernels/vector/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>

#include "core/text/text.h"
#include "kernels/catalog.h"
#include "kernels/loss_sums.h"
#include "kernels/low_rank.h"
#include "kernels/plain/rows.h"
#include "kernels/rows/grid.h"
#include "kernels/rows/planes.h"
#include "kernels/search.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/kernels.cpp"
#include <hwy/foreach_target.h>
// Highway requires the includes below to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weightcast::kernels::HWY_NAMESPACE {
namespace {

// The kernels keep vectors in structs and arrays, which sizeless ones (SVE, RVV) do not allow.
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || HWY_HAVE_SCALABLE || \
    HWY_TARGET == HWY_SVE_256 || HWY_TARGET == HWY_SVE2_128

std::optional<KernelSet> kernel_set() { return std::nullopt; }

#else

// clang-format off
#include "kernels/vector/lanes-inl.h"
#include "kernels/vector/casts-inl.h"
#include "kernels/vector/measure-inl.h"
#include "kernels/vector/low_rank-inl.h"
#include "kernels/vector/batch-inl.h"
#include "kernels/vector/encode_direct-inl.h"
#include "kernels/vector/levels-inl.h"
#include "kernels/vector/group_search-inl.h"
#include "kernels/vector/decode-inl.h"
#include "kernels/vector/blocks-inl.h"
#include "kernels/vector/rotate-inl.h"
#include "kernels/vector/row_levels-inl.h"
#include "kernels/vector/rows-inl.h"
// clang-format on

std::optional<KernelSet> kernel_set() {
  return KernelSet{lowercase(hwy::TargetName(HWY_TARGET)),
                   catalog<Casts, Blocks, LowBits>(),
                   peak,
                   compare,
                   add_product,
                   rotate,
                   look_up_nibbles,
                   row_kernels};
}

#endif

}  // namespace
}  // namespace weightcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weightcast::kernels {

HWY_EXPORT(kernel_set);

std::vector<KernelSet> vector_kernels() {
  std::vector<KernelSet> sets;
  // Highway gives better targets lower bits. In a build for one instruction set, this loop needs
  // only Highway's headers.
  for (std::int64_t left = HWY_SUPPORTED_TARGETS & HWY_TARGETS; left != 0; left &= left - 1) {
    const std::int64_t target = left & -left;
    // A local choice of target, since Highway's global one belongs to the whole process.
    hwy::ChosenTarget choice;
    choice.Update(target);
    const auto& table = HWY_DISPATCH_TABLE(kernel_set);
    const std::size_t index = std::size(table) == 1 ? 0 : choice.GetIndex();
    if (std::optional<KernelSet> set = table[index]()) sets.push_back(std::move(*set));
  }
  return sets;
}

}  // namespace weightcast::kernels
#endif
