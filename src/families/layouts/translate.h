#pragma once

// Renames, splits, joins and reorders a model's tensors into its family's other naming.

#include <string>
#include <vector>

#include "families/layouts/name_map.h"

namespace weightcast {

struct Translation {
  Model model;
  /// Left out, because the table does not cover them.
  std::vector<std::string> unknown{};
  /// Left out, because the other naming has no use for them or holds them under one name.
  std::vector<std::string> dropped{};
};

/// One model, without a prefix, in its family's other naming. No value changes.
Translation translate(const Model& model, const Family& family, const NameMap& map, Side to);

/// `piece_rows` and `in_row_order` also serve an adapter's factors, which have the rows of the
/// weight that they change. `columns` is that weight's column count, or 0 if unknown.
std::vector<Range> piece_rows(const Correspondence& names, std::uint64_t rows,
                              std::uint64_t columns);
Tensor in_row_order(Side to, const Tensor& tensor, const Reshaping& reshaping,
                    std::uint64_t columns);

/// Rows that hold all of q, then k, then v, put head by head if `interleaves`; or the reverse.
Tensor reordered_qkv(const Tensor& tensor, std::uint64_t head_size, bool interleaves);

}  // namespace weightcast
