// `diff`: pairs the tensors of two models, and measures how far each pair is apart.

#include "weightcast/diff.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/place.h"
#include "families/layouts/line_up.h"
#include "families/parts.h"
#include "io/chunk_pass.h"
#include "kernels/kernels.h"
#include "kernels/loss_sums.h"
#include "kernels/numbers.h"

namespace weightcast {
namespace {

struct Comparison {
  Loss loss;
  bool bytes_differ = false;

  void operator+=(const Comparison& other) {
    loss += other.loss;
    bytes_differ = bytes_differ || other.bytes_differ;
  }
};

bool is_integer(const Tensor& tensor) { return info(tensor.dtype()).kind == Kind::integer; }

bool is_measurable(const TensorDiff& pair) {
  return kernels::is_decodable(pair.a.dtype()) && kernels::is_decodable(pair.b.dtype()) &&
         kernels::numbers_per_element(pair.a.dtype()) ==
             kernels::numbers_per_element(pair.b.dtype());
}

/// Why the two tensors cannot even be read side by side; empty if they can.
std::string obstacle_for(const Tensor& a, const Tensor& b) {
  for (const Tensor* tensor : {&a, &b}) {
    if (!tensor->source().obstacle().empty()) return std::string(tensor->source().obstacle());
  }
  return a.shape() == b.shape()
             ? ""
             : fmt::format("shape {} against {}", shape_text(a.shape()), shape_text(b.shape()));
}

template <typename T>
Loss loss_between(const TensorDiff& pair, const std::byte* a, const std::byte* b,
                  std::uint64_t count, Workspace& workspace) {
  Loss loss;
  for (const Range tile : cut(count, kernels::tile_elements)) {
    const std::size_t numbers = tile.count * kernels::numbers_per_element(pair.a.dtype());
    const Scratch<T> first(workspace, numbers);
    const Scratch<T> second(workspace, numbers);
    kernels::decode(pair.a.dtype(), a + byte_size(pair.a.dtype(), tile.first), first.span());
    kernels::decode(pair.b.dtype(), b + byte_size(pair.b.dtype(), tile.first), second.span());
    if constexpr (std::same_as<T, float>) {
      loss += kernels::active_kernels().compare(first.data(), second.data(), numbers);
    } else {
      loss += kernels::compare_one_by_one(first.data(), second.data(), numbers);
    }
  }
  return loss;
}

std::vector<Comparison> compare(const std::vector<TensorDiff>& pairs, const Origin& of_a,
                                const Origin& of_b, const Context& context) {
  std::vector<ChunkedTensor> to_read;
  for (const TensorDiff& pair : pairs) {
    to_read.push_back({pair.obstacle.empty() ? pair.a.elements() : 0,
                       std::max(chunk_length(pair.a), chunk_length(pair.b)),
                       pair.a.stored_bytes() + pair.b.stored_bytes()});
  }
  return chunk_pass<Comparison>(
      "comparing", to_read, context, [&](std::size_t i, Range range, Workspace& workspace) {
        const TensorDiff& pair = pairs[i];
        const Scratch<std::byte> a(workspace, byte_size(pair.a.dtype(), range.count));
        const Scratch<std::byte> b(workspace, byte_size(pair.b.dtype(), range.count));
        on_tensor(of_a.path, pair.name, [&] { pair.a.read(range, a.span(), workspace); });
        on_tensor(of_b.path, pair.name, [&] { pair.b.read(range, b.span(), workspace); });
        Comparison result;
        result.bytes_differ = pair.a.dtype() != pair.b.dtype() ||
                              std::memcmp(a.data(), b.data(), a.span().size()) != 0;
        if (!is_measurable(pair)) return result;
        const bool is_wide =
            kernels::needs_doubles(pair.a.dtype()) || kernels::needs_doubles(pair.b.dtype());
        result.loss =
            (is_wide ? loss_between<double> : loss_between<float>)(pair, a.data(), b.data(),
                                                                   range.count, workspace);
        return result;
      });
}

void judge(TensorDiff& pair, const Comparison& comparison, double tolerance) {
  if (!pair.obstacle.empty()) return;
  pair.loss = comparison.loss;
  if (comparison.bytes_differ && !is_measurable(pair)) {
    pair.obstacle = fmt::format("the bytes differ, and {} cannot be measured against {}",
                                pair.a.stored_type(), pair.b.stored_type());
    return;
  }
  const bool has_integers = is_integer(pair.a) || is_integer(pair.b);
  // Doubles cannot tell all 64-bit integers apart, so the bytes decide for those of one type.
  const bool bytes_decide = has_integers && pair.a.dtype() == pair.b.dtype();
  const bool all_finite_agree = pair.loss.non_finite_mismatches == 0;
  pair.identical =
      !comparison.bytes_differ || (!bytes_decide && all_finite_agree && pair.loss.max_error == 0);
  pair.within_tolerance = pair.identical || (!has_integers && all_finite_agree && tolerance > 0 &&
                                             pair.loss.relative_error() <= tolerance);
}

/// Suggests --component if B is one model out of A, such as a GGUF for ComfyUI beside its
/// checkpoint.
void note_lone_component(const Model& a, const Model& b, Diff& result, const Context& context) {
  if (result.only_in_a.empty()) return;
  const std::vector<Part> of_a = find_parts(a, context);
  const std::vector<Part> of_b = find_parts(b, context);
  if (of_a.size() < 2 || of_b.size() != 1) return;
  if (std::ranges::count(of_a, of_b.front().family, &Part::family) != 1) return;
  const std::string component =
      printable(std::ranges::find(of_a, of_b.front().family, &Part::family)->component);
  result.notes.add(
      fmt::format("B holds only the {0}; --component {0} compares that alone", component));
}

}  // namespace

bool Diff::matches() const {
  return only_in_a.empty() && only_in_b.empty() &&
         std::ranges::all_of(tensors, &TensorDiff::within_tolerance);
}

Diff diff(const Model& a, const Model& b, const DiffOptions& options, const Context& context) {
  if (!(options.tolerance >= 0)) fail<UsageError>("--tolerance must be 0 or more");
  Diff result{.tolerance = options.tolerance};
  const bool is_raw = a.origin.is_raw || b.origin.is_raw;
  const auto [first, second] = is_raw ? std::pair(a, b) : line_up(a, b, result.notes, context);
  for (const NamedTensor& entry : first.tensors()) {
    const Tensor* other = second.find(entry.name);
    if (other == nullptr) {
      result.only_in_a.push_back(entry.name);
    } else {
      result.tensors.push_back({.name = entry.name,
                                .a = entry.tensor,
                                .b = *other,
                                .obstacle = obstacle_for(entry.tensor, *other)});
    }
  }
  for (const NamedTensor& entry : second.tensors()) {
    if (first.find(entry.name) == nullptr) result.only_in_b.push_back(entry.name);
  }

  if (!is_raw) note_lone_component(a, b, result, context);

  const std::vector<Comparison> comparisons =
      compare(result.tensors, first.origin, second.origin, context);
  for (std::size_t i = 0; i < comparisons.size(); ++i) {
    TensorDiff& pair = result.tensors[i];
    judge(pair, comparisons[i], options.tolerance);
    if (!is_integer(pair.a) && !is_integer(pair.b)) result.total += pair.loss;
  }
  std::ranges::stable_sort(result.tensors, std::greater{}, [](const TensorDiff& pair) {
    return std::tuple(!pair.within_tolerance, !pair.obstacle.empty(),
                      pair.loss.non_finite_mismatches > 0, pair.loss.relative_error(),
                      !pair.identical);
  });
  return result;
}

}  // namespace weightcast
