#include "adapters/fused.h"

#include <algorithm>
#include <map>

#include "adapters/algebra/combine.h"
#include "adapters/factors.h"
#include "adapters/merge/locate.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/translate.h"
#include "transforms/constant.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

using Rearrange = std::function<Tensor(const Tensor&)>;

std::optional<Correspondence> names_of(const Patch& patch, const NameMap& map) {
  if (!patch.side) return std::nullopt;
  for (const std::string_view ending : endings_of(patch)) {
    if (auto names = map.find(*patch.side, patch.module + std::string(ending))) return names;
  }
  return map.find(*patch.side, patch.module + (patch.is_bias ? "_bias" : "_weight"));
}

Patch rearranged(Patch patch, const Rearrange& rearrange) {
  patch.change = with_rows(patch.change, rearrange);
  if (patch.magnitude && !patch.magnitude->is_per_input) {
    patch.magnitude->lengths = rearrange(patch.magnitude->lengths);
  }
  return patch;
}

Patch renamed(Patch patch, const std::string& tensor, Side side) {
  patch.module = module_of(tensor);
  patch.side = side;
  return patch;
}

Patch reordered(Patch patch, const Reshaping& reshaping, Side to, std::uint64_t columns) {
  if (reshaping.transposes) return turned(std::move(patch));
  if (reshaping.swaps_halves.is_null() && !reshaping.interleaved_heads) return patch;
  return rearranged(std::move(patch),
                    [&](const Tensor& rows) { return in_row_order(to, rows, reshaping, columns); });
}

/// A fused pair that was joined from separate ones has zeros wherever their ranks and rows do not
/// meet. Cutting those out again keeps the ranks from growing with each round trip.
Change without_idle_ranks(const Change& change) {
  const auto* product = std::get_if<Product>(&change);
  if (product == nullptr) return change;
  const std::vector<float> values = to_floats(product->up);
  Range used{product->rank(), 0};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == 0) continue;
    used = {std::min<std::uint64_t>(used.first, i % product->rank()),
            std::max<std::uint64_t>(used.count, i % product->rank() + 1)};
  }
  used = used.count == 0 ? Range{0, 1} : Range{used.first, used.count - used.first};
  if (used.count == product->rank()) return change;
  return Product{transposed(slice_rows(transposed(product->up), used)),
                 slice_rows(product->down, used)};
}

void split(const Patch& fused, const Correspondence& names, std::uint64_t columns,
           std::vector<Patch>& out) {
  const Patch whole = reordered(fused, *names.reshaping, Side::huggingface, columns);
  if (names.hub.size() == 1) {
    return out.push_back(renamed(whole, names.hub.front(), Side::huggingface));
  }
  if (whole.magnitude && whole.magnitude->is_per_input) {
    fail<UnsupportedError>(
        "DoRA along the inputs takes its norms over all rows of a fused weight, so it cannot be "
        "split; merge it into the base instead");
  }
  const std::vector<Range> rows = piece_rows(names, rows_changed_by(whole.change), columns);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Patch piece =
        rearranged(whole, [&](const Tensor& factor) { return slice_rows(factor, rows[i]); });
    piece.change = without_idle_ranks(piece.change);
    out.push_back(renamed(std::move(piece), names.hub[i], Side::huggingface));
  }
}

/// The pieces of one native tensor that have a patch.
struct Group {
  Correspondence names;
  std::map<std::size_t, Patch> pieces{};

  std::vector<Range> rows(std::uint64_t columns, const RowsInBase& rows_in_base) const {
    std::optional<std::uint64_t> total = rows_in_base(names.native);
    const std::size_t last = names.hub.size() - 1;
    const auto rows_of_piece = [&](std::size_t i) {
      return pieces.contains(i) ? std::optional(rows_changed_by(pieces.at(i).change))
                                : rows_in_base(names.hub[i]);
    };
    if (!total && pieces.size() == names.hub.size()) {
      total = 0;
      for (const auto& [i, patch] : pieces) *total += rows_changed_by(patch.change);
    } else if (!total && names.reshaping->piece_rows.is_null()) {
      total = rows_changed_by(pieces.begin()->second.change) * names.hub.size();
    } else if (!total) {
      // The table gives the rows of all pieces but the last, which is an MLP.
      constexpr std::uint64_t usual_mlp_ratio = 4;
      const auto rows_before_last = [&](std::uint64_t whole) {
        return piece_rows(names, whole, columns).back().first;
      };
      if (rows_before_last(UINT32_MAX) != rows_before_last(UINT32_MAX / 2)) {
        fail<UsageError>("only the model shows where it lies in {}; pass that as --base",
                         quote(names.native));
      }
      total =
          rows_before_last(UINT32_MAX) + rows_of_piece(last).value_or(usual_mlp_ratio * columns);
    }
    std::vector<Range> all = piece_rows(names, *total, columns);
    for (const auto& [i, patch] : pieces) {
      if (all[i].count != rows_of_piece(i)) {
        fail<FormatError>("{} do not have the proportions of {}", quote_some(names.hub),
                          quote(names.native));
      }
    }
    return all;
  }
};

/// Each piece becomes a patch for the whole weight, with zeros in the others' rows, and those are
/// summed.
Patch joined(const Group& group, const std::vector<Range>& rows) {
  const std::uint64_t total = rows.back().first + rows.back().count;
  std::vector<Patch> padded;
  std::vector<Tensor> lengths;
  std::vector<Tensor> replacements;
  for (const auto& [i, piece] : group.pieces) {
    if (piece.magnitude && !piece.magnitude->is_per_input) {
      lengths.push_back(piece.magnitude->lengths);
    }
    if (const auto* whole = std::get_if<Replacement>(&piece.change)) {
      replacements.push_back(whole->values);
    }
    Patch& patch = padded.emplace_back(piece);
    patch.magnitude.reset();
    const Range own = rows[i];
    patch.change = with_rows(piece.change, [&](const Tensor& factor) {
      const auto with_height = [&](std::uint64_t height) {
        Shape shape = factor.shape();
        shape.front() = height;
        return shape;
      };
      check_is_small(with_height(total));
      std::vector<Tensor> parts{zeros(factor.dtype(), with_height(own.first)), factor,
                                zeros(factor.dtype(), with_height(total - own.first - own.count))};
      std::erase_if(parts, [](const Tensor& part) { return part.elements() == 0; });
      return join_rows(std::move(parts));
    });
  }
  const bool are_sums =
      std::ranges::all_of(group.pieces, [](const auto& piece) { return piece.second.is_sum(); });
  if (!are_sums && lengths.size() != rows.size() && replacements.size() != rows.size()) {
    fail<UnsupportedError>(
        "{} become one weight, which needs the same kind of patch for each, and no DoRA along the "
        "inputs; merge it into the base instead",
        quote_some(group.names.hub));
  }
  if (!replacements.empty()) {
    padded.front().change = Replacement{join_rows(replacements)};
    return padded.front();
  }
  Patch whole = sum_of(padded);
  if (!lengths.empty()) whole.magnitude = Magnitude{join_rows(lengths)};
  return whole;
}

}  // namespace

std::vector<Patch> translated(std::vector<Patch> patches, const NameMap& map, Side to,
                              const RowsInBase& rows_in_base) {
  // A bias is cut and reordered as its layer's weight is.
  std::map<std::string, std::uint64_t> columns;
  for (const Patch& patch : patches) {
    const auto names = patch.is_bias ? std::nullopt : names_of(patch, map);
    const Shape shape = shape_of(patch.change);
    if (names && shape.size() > 1) columns[module_of(names->native)] = shape[1];
  }
  std::vector<Patch> result;
  std::map<std::string, std::pair<std::size_t, Group>> groups;
  for (Patch& patch : patches) {
    const auto names = patch.side == to ? std::nullopt : names_of(patch, map);
    if (!names) {
      result.push_back(std::move(patch));
    } else if (to == Side::huggingface) {
      located("module " + quote(patch.label),
              [&] { split(patch, *names, columns[module_of(names->native)], result); });
    } else {
      const auto [group, is_new] = groups.try_emplace(names->native, result.size(), Group{*names});
      if (is_new) result.push_back(patch);
      if (!group->second.second.pieces.emplace(names->piece, patch).second) {
        fail<UnsupportedError>("module {}: it has two patches that cannot be summed",
                               quote(patch.label));
      }
    }
  }
  for (const auto& [native, entry] : groups) {
    const Group& group = entry.second;
    Patch& patch = result[entry.first];
    const std::uint64_t width = columns[module_of(native)];
    located("module " + quote(patch.label), [&] {
      if (group.names.hub.size() > 1) patch = joined(group, group.rows(width, rows_in_base));
      patch = renamed(reordered(patch, *group.names.reshaping, to, width), group.names.native, to);
    });
  }
  return result;
}

}  // namespace weightcast::adapters
