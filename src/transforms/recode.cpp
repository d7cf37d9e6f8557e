// Casts and quantizes tensors lazily, and measures the error by decoding the result.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "kernels/kernels.h"
#include "kernels/loss_sums.h"
#include "kernels/numbers.h"
#include "kernels/plain/unbiased.h"
#include "transforms/amended.h"
#include "transforms/importance_range.h"
#include "transforms/keep_change.h"
#include "transforms/moved_codes.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

using kernels::tile_elements;

/// Narrows an F64 to whichever neighbouring F32 has its last bit set, unless it is exact. A second
/// rounding to any shorter type then gives what a single one would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const bool overshot = std::abs(nearest) > std::abs(value);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - (overshot ? 1 : 0)) | 1);
}

void check_importance(const std::vector<float>& importance, const Shape& shape) {
  const std::uint64_t columns = shape.empty() ? 0 : shape.back();
  if (importance.size() != columns &&
      (shape.size() != 3 || importance.size() != shape[0] * columns)) {
    fail<UsageError>("{} importances do not fit the shape {}", importance.size(),
                     shape_text(shape));
  }
  if (!std::ranges::all_of(importance,
                           [](float each) { return each >= 0 && std::isfinite(each); })) {
    fail<UsageError>("importances must be finite and not negative");
  }
}

/// `T` is wide enough for every value of both types.
template <typename T>
class Recoder final : public TensorSource {
 public:
  Recoder(Tensor original, DType dtype, std::optional<Clamp> clamp, const Search& search,
          Rounding rounding)
      : original_(std::move(original)),
        target_(info(dtype)),
        kernels_(kernels::active_kernels()),
        codec_(kernels_.codec(dtype)),
        rounding_(rounding),
        clamps_(clamp.has_value()),
        limit_(static_cast<T>(clamp ? std::min(clamp->limit, target_.largest) : target_.largest)) {
    if (codec_.search == nullptr || (!search.is_thorough && search.importance.empty())) return;
    effort_ = &kernels::effort_for(
        dtype, search.is_thorough ? kernels::Level::thorough : kernels::Level::weighted);
    if (search.importance.empty()) return;
    check_importance(search.importance, original_.shape());
    importance_ = normalised_importance(search.importance, original_.shape().back());
  }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const DType from = original_.dtype();
    const std::uint64_t block = info(from).block_elements;
    const std::uint64_t lead = range.first % block;
    const Range blocks{range.first - lead, round_up(lead + range.count, block)};
    const Scratch<std::byte> stored(workspace, byte_size(from, blocks.count));
    original_.read(blocks, stored.span(), workspace);

    const Scratch<T> decoded(workspace, tile_elements + common_block);
    for (std::uint64_t done = 0; done < range.count; done += tile_elements) {
      const std::uint64_t count = std::min(tile_elements, range.count - done);
      kernels::decode(from, stored.data() + byte_size(from, done),
                      decoded.span().first(round_up(lead + count, block)));
      recode_tile(decoded.span().subspan(lead, count), range.first + done,
                  out.data() + byte_size(target_.dtype, done), workspace);
    }
  }

  Element made_from(std::uint64_t index) const override { return {&original_, index}; }

 private:
  void recode_tile(std::span<const T> values, std::uint64_t first, std::byte* out,
                   Workspace& workspace) const {
    const Scratch<T> other(workspace, values.size());
    // A cast shows its overflow in the result; a quantizer must not even be given such values.
    const bool needs_limiting =
        (clamps_ || target_.kind == Kind::quantized) && !within_limit(values);
    if (needs_limiting) workspace.loss.clamped += limit(values, first, other.span());
    encode(needs_limiting ? other.span() : values, first, out, workspace);

    kernels::decode(target_.dtype, out, other.span());
    const Loss loss = compare(values, other.span());
    if (loss.non_finite_mismatches > 0 && !clamps_) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (compare(values.subspan(i, 1), other.span().subspan(i, 1)).non_finite_mismatches > 0) {
          fail_overflow(values[i], first + i);
        }
      }
    }
    workspace.loss += loss;
  }

  bool within_limit(std::span<const T> values) const {
    if constexpr (std::same_as<T, float>) {
      return kernels_.peak(values.data(), values.size()) <= limit_;
    }
    return std::ranges::all_of(values, [&](T value) { return std::abs(value) <= limit_; });
  }

  /// Returns how many values it saturated.
  std::uint64_t limit(std::span<const T> values, std::uint64_t first, std::span<T> limited) const {
    std::uint64_t clamped = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i]) && target_.kind == Kind::quantized) {
        fail<ValueError>(
            "element {} is NaN, which {} cannot hold. The model is probably damaged; to "
            "write it all the same, keep this tensor in floating point with --rule",
            first + i, target_.name);
      }
      const bool is_over = std::abs(values[i]) > limit_;
      if (is_over && !clamps_) fail_overflow(values[i], first + i);
      limited[i] = is_over ? std::copysign(limit_, values[i]) : values[i];
      clamped += is_over ? 1 : 0;
    }
    return clamped;
  }

  /// Fills `out` with the importance of each element from `first` on.
  void spread_importance(std::uint64_t first, std::span<float> out) const {
    const std::uint64_t columns = original_.shape().back();
    const std::uint64_t per_matrix = original_.elements() / (importance_.size() / columns);
    while (!out.empty()) {
      const std::uint64_t column = first % columns;
      const std::uint64_t count = std::min<std::uint64_t>(out.size(), columns - column);
      std::copy_n(&importance_[first / per_matrix * columns + column], count, out.data());
      first += count;
      out = out.subspan(count);
    }
  }

  void encode_floats(std::span<const float> values, std::uint64_t first, std::byte* out,
                     Workspace& workspace) const {
    if (rounding_ == Rounding::unbiased) {
      const Scratch<float> rounded(workspace, values.size());
      std::ranges::copy(values, rounded.data());
      kernels::round_unbiased(target_.dtype, first, rounded.span());
      codec_.encode(rounded.data(), out, values.size());
    } else if (effort_ == nullptr) {
      codec_.encode(values.data(), out, values.size());
    } else if (importance_.empty()) {
      codec_.search(values.data(), nullptr, *effort_, out, values.size());
    } else {
      const Scratch<float> importance(workspace, values.size());
      spread_importance(first, importance.span());
      codec_.search(values.data(), importance.data(), *effort_, out, values.size());
    }
  }

  void encode(std::span<const T> values, std::uint64_t first, std::byte* out,
              Workspace& workspace) const {
    if constexpr (std::same_as<T, float>) {
      encode_floats(values, first, out, workspace);
    } else if (target_.dtype == DType::F64) {
      std::memcpy(out, values.data(), values.size_bytes());
    } else {
      const bool rounds_again = target_.kind == Kind::floating && target_.dtype != DType::F32;
      const Scratch<float> floats(workspace, values.size());
      std::ranges::transform(values, floats.data(), [&](double value) {
        return rounds_again ? round_to_odd(value) : static_cast<float>(value);
      });
      encode_floats(floats.span(), first, out, workspace);
    }
  }

  Loss compare(std::span<const T> original, std::span<const T> other) const {
    if constexpr (std::same_as<T, float>) {
      return kernels_.compare(original.data(), other.data(), other.size());
    }
    return kernels::compare_one_by_one(original.data(), other.data(), other.size());
  }

  [[noreturn]] void fail_overflow(T value, std::uint64_t element) const {
    fail<ValueError>(
        "overflow: element {} is {}, and {} ends at {:g}. Pass --clamp to saturate, or "
        "give this tensor a wider type with --rule",
        element, value, target_.name, target_.largest);
  }

  Tensor original_;
  const DTypeInfo& target_;
  const kernels::KernelSet& kernels_;
  kernels::Codec codec_;
  Rounding rounding_;
  bool clamps_;
  T limit_;
  /// Null for the type's usual encoder.
  const kernels::Effort* effort_ = nullptr;
  std::vector<float> importance_;
};

Tensor rounded_to(const Tensor& tensor, DType dtype, std::optional<Clamp> clamp,
                  const Search& search, Rounding rounding = Rounding::nearest) {
  const Kind kind = info(tensor.dtype()).kind;
  if (kind != Kind::floating && kind != Kind::quantized) {
    fail<UsageError>("{} tensors are never cast or quantized", name_of(tensor.dtype()));
  }
  kernels::require_decodable(tensor);
  if (info(dtype).largest == 0) {
    fail<UnsupportedError>("weightcast cannot encode {}", name_of(dtype));
  }
  if (clamp && !(clamp->limit > 0)) fail<UsageError>("the limit of --clamp must be above 0");
  if (tensor.dtype() == DType::F64 || dtype == DType::F64) {
    return {dtype, tensor.shape(),
            std::make_shared<Recoder<double>>(tensor, dtype, clamp, search, rounding)};
  }
  return {dtype, tensor.shape(),
          std::make_shared<Recoder<float>>(tensor, dtype, clamp, search, rounding)};
}

}  // namespace

Tensor recode(const Tensor& tensor, DType dtype, std::optional<Clamp> clamp, const Search& search) {
  const std::optional<Amendment> amendment = amendment_of(tensor);
  if (!amendment || dtype == DType::F32 || dtype == DType::F64) {
    return rounded_to(amendment ? amendment->values : tensor, dtype, clamp, search);
  }
  return keeping_change(tensor, [&](const Tensor& values, Rounding rounding) {
    if (rounding == Rounding::nearest || info(dtype).kind == Kind::floating) {
      return rounded_to(values, dtype, clamp, search, rounding);
    }
    const Tensor& original = amendment->original;
    const bool is_ready = original.dtype() == dtype && !clamp;
    return with_moved_codes(is_ready ? original : rounded_to(original, dtype, clamp, search),
                            {decoded(original), values});
  });
}

std::vector<float> to_floats(const Tensor& tensor) {
  const Tensor floats = recode(tensor, DType::F32);
  std::vector<float> values(floats.elements());
  Workspace workspace;
  for (const Range range : chunks_of(floats)) {
    kernels::read_floats(floats, range.first, std::span(values).subspan(range.first, range.count),
                         workspace);
  }
  return values;
}

}  // namespace weightcast
