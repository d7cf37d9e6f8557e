#include "adapters/merge/patched_weights.h"

#include <map>
#include <set>

#include "adapters/merge/patched.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/translate.h"
#include "transforms/amended.h"
#include "transforms/constant.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"

namespace weightcast::adapters {
namespace {

Tensor with_columns(const Tensor& matrix, std::uint64_t columns) {
  const Shape& shape = matrix.shape();
  if (shape[1] >= columns) return matrix;
  return join_columns({matrix, zeros(matrix.dtype(), {shape[0], columns - shape[1]})});
}

/// Tokens past the end of the table must follow it without a gap, and have nothing to blend with.
void check_new_tokens(const std::vector<std::uint64_t>& tokens, std::uint64_t rows,
                      double strength) {
  std::set<std::uint64_t> added(tokens.begin(), tokens.end());
  added.erase(added.begin(), added.lower_bound(rows));
  if (added.empty()) return;
  if (*added.rbegin() - rows >= added.size()) {
    fail<UsageError>(
        "it lacks some of the tokens from {} to {}; have PEFT save it with "
        "save_embedding_layers=True",
        rows, *added.rbegin());
  }
  if (strength != 1) fail<UsageError>("new tokens can only be taken whole, at a strength of 1");
}

Tensor in_order_of(Side side, const Tensor& tensor, const Site& site, const Correspondence& names) {
  const Reshaping& reshaping = *names.reshaping;
  return reshaping.transposes ? transposed(tensor)
                              : in_row_order(side, tensor, reshaping, site.columns);
}

}  // namespace

void PatchedWeights::add(Patch patch, const Location& location, double strength) {
  const Site& site = *location.site;
  if (location.is_turned) patch = turned(std::move(patch));
  // A patch in the other naming is applied to a view of the base, which is then undone.
  if (!site.names) {
    put(site.tensors.front(), changed(get(site.tensors.front()), patch, strength));
  } else if (site.side == Side::huggingface) {
    add_to_piece(patch, site, *site.names, strength);
  } else {
    add_to_fused(patch, site, *site.names, strength);
  }
}

/// The patch is for some rows of one tensor of the base.
void PatchedWeights::add_to_piece(const Patch& patch, const Site& site, const Correspondence& names,
                                  double strength) {
  const Tensor whole = in_order_of(Side::huggingface, get(site.tensors.front()), site, names);
  std::vector<Tensor> pieces;
  for (const Range rows : piece_rows(names, rows_of(whole), site.columns)) {
    pieces.push_back(slice_rows(whole, rows));
  }
  Tensor& piece = pieces[names.piece];
  piece = changed(piece, patch, strength);
  put(site.tensors.front(), in_order_of(Side::native, join_rows(pieces), site, names));
}

/// The patch is for the rows of all the site's tensors.
void PatchedWeights::add_to_fused(const Patch& patch, const Site& site, const Correspondence& names,
                                  double strength) {
  std::vector<Tensor> pieces;
  for (const std::string& name : site.tensors) pieces.push_back(get(name));
  const Tensor fused = in_order_of(Side::native, join_rows(pieces), site, names);
  const Tensor whole = in_order_of(Side::huggingface, changed(fused, patch, strength), site, names);
  if (pieces.size() == 1) return put(site.tensors.front(), whole);
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    put(site.tensors[i], slice_rows(whole, {first, rows_of(pieces[i])}));
    first += rows_of(pieces[i]);
  }
}

Tensor PatchedWeights::changed(Tensor weight, Patch patch, double strength) const {
  const Shape shape = shape_of(patch.change);
  if (!patch.rows.empty()) {
    check_new_tokens(patch.rows, rows_of(weight), strength);
  } else if (!shape.empty() && shape[0] * columns_of(shape) != weight.elements()) {
    if (auto* product = std::get_if<Product>(&patch.change);
        product != nullptr && shape[0] == rows_of(weight)) {
      if (shape[1] > weight.shape()[1]) check_is_small(shape);
      product->down = with_columns(product->down, weight.shape()[1]);
      weight = with_columns(weight, shape[1]);
    } else if (const auto* table = std::get_if<Replacement>(&patch.change)) {
      if (strength == 1) return decoded(table->values);
      fail<UsageError>("a table of another size can only be taken whole, at a strength of 1");
    } else {
      fail<UsageError>("it is for {}, and the base has {}; is it for another model?",
                       counted(shape[0], "token"), with_commas(rows_of(weight)));
    }
  }
  return patched(weight, patch, strength, cache_);
}

Tensor PatchedWeights::get(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : decoded(base_.at(name));
}

Model PatchedWeights::model() const {
  Model result = base_.without_tensors();
  std::map<const TensorSource*, Tensor> made;
  for (NamedTensor entry : base_.tensors()) {
    if (const auto found = values_.find(entry.name); found != values_.end()) {
      const Tensor& values = found->second;
      entry.tensor =
          made.try_emplace(&values.source(), amended(entry.tensor, values)).first->second;
    }
    result.add(std::move(entry));
  }
  return result;
}

}  // namespace weightcast::adapters
