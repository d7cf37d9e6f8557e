#include "families/layouts/translate.h"

#include <algorithm>
#include <set>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/float_source.h"
#include "core/text/text.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

Json of_extents(const Json& formula, std::uint64_t rows, std::uint64_t columns) {
  const auto extent = [&](std::string_view name) -> std::optional<Json> {
    if (name == "rows") return rows;
    if (name != "columns") return std::nullopt;
    if (columns == 0) fail<FormatError>("its rows depend on a weight that is not there");
    return columns;
  };
  return evaluate(formula, {extent});
}

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (&a.source() == &b.source()) return true;
  Workspace workspace;
  return std::ranges::all_of(chunks_of(a), [&](Range range) {
    const Scratch<std::byte> first(workspace, byte_size(a.dtype(), range.count));
    const Scratch<std::byte> second(workspace, first.span().size());
    a.read(range, first.span(), workspace);
    b.read(range, second.span(), workspace);
    return std::ranges::equal(first.span(), second.span());
  });
}

/// An encoding's parts would keep their old shape, so its values are taken.
Tensor with_shape(const Tensor& tensor, Shape shape) {
  return (tensor.encoding() != nullptr ? recode(tensor, DType::F32) : tensor)
      .reshaped(std::move(shape));
}

/// One of the extents may be -1, which stands for what the others leave.
Shape shape_from(const Json& formula, const Tensor& tensor) {
  const Json extents = evaluate(formula, Scope().with("shape", tensor.shape()));
  Shape shape;
  std::uint64_t rest = tensor.elements();
  for (const Json& extent : extents) {
    shape.push_back(extent.is_number_integer() && extent > 0 ? extent.get<std::uint64_t>() : 0);
    if (extent == -1) continue;
    rest = shape.back() != 0 && rest % shape.back() == 0 ? rest / shape.back() : 0;
  }
  const auto open = std::ranges::count(shape, 0U);
  if (rest == 0 || open > 1 || (open == 0 && rest > 1)) {
    fail<FormatError>("its shape {} cannot become {}", dump_json(tensor.shape()),
                      dump_json(extents));
  }
  std::ranges::replace(shape, 0U, rest);
  return shape;
}

Tensor in_shape(Side to, const Tensor& tensor, const Reshaping& reshaping) {
  if (const Json& both = reshaping.shapes; !both.empty()) {
    return with_shape(tensor, shape_from(to == Side::native ? both.front() : both.back(), tensor));
  }
  const Shape& shape = tensor.shape();
  if (shape.size() < 2) return tensor;
  if (reshaping.transposes) return transposed(tensor);
  if (!reshaping.has_kernel || shape[0] * shape[1] != tensor.elements()) return tensor;
  return with_shape(tensor, to == Side::huggingface ? Shape{shape[0], shape[1]}
                                                    : Shape{shape[0], shape[1], 1, 1});
}

/// A tensor's values, each with one number added.
class Shifted final : public FloatSource {
 public:
  Shifted(const Tensor& tensor, float offset)
      : values_(recode(tensor, DType::F32)), offset_(offset) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    values_.read({first, out.size()}, std::as_writable_bytes(out), workspace);
    for (float& value : out) value += offset_;
  }

 private:
  Tensor values_;
  float offset_;
};

class Translator {
 public:
  Translator(const Model& model, Side to)
      : source_(model), to_(to), result_{model.without_tensors()} {}

  void add(const NamedTensor& entry, const Correspondence& names) {
    const Reshaping& reshaping = *names.reshaping;
    if (to_ == Side::native && reshaping.unless_tied && entry.tied_to) {
      return result_.dropped.push_back(entry.name);
    }
    if (to_ == Side::huggingface) return split(entry, names);
    if (names.hub.size() > 1 && !joined_.insert(names.native).second) return;
    std::vector<Tensor> pieces;
    for (const std::string& name : names.hub) {
      const Tensor* piece = source_.find(name);
      if (piece == nullptr) {
        fail<FormatError>("it belongs in {} together with {}, which is missing",
                          quote(names.native), quote(name));
      }
      pieces.push_back(*piece);
    }
    const Tensor whole = join_rows(pieces);
    if (pieces.size() > 1) check_splits_back(whole, pieces, names, columns_for(entry));
    put(entry, names.native, reshaped(whole, reshaping, columns_for(entry)));
  }

  Translation& result() { return result_; }

 private:
  /// The columns of the tensor or, for a bias, of its layer's weight; 0 if unknown.
  std::uint64_t columns_for(const NamedTensor& entry) const {
    const std::string& name = entry.name;
    const Tensor* weight = name.ends_with("bias")
                               ? source_.find(name.substr(0, name.rfind("bias")) + "weight")
                               : &entry.tensor;
    return weight != nullptr && weight->shape().size() > 1 ? weight->shape()[1] : 0;
  }

  Tensor reshaped(const Tensor& tensor, const Reshaping& reshaping, std::uint64_t columns) const {
    Tensor moved = in_shape(to_, in_row_order(to_, tensor, reshaping, columns), reshaping);
    if (reshaping.offset == 0) return moved;
    const float offset = to_ == Side::native ? reshaping.offset : -reshaping.offset;
    return {DType::F32, moved.shape(), std::make_shared<Shifted>(moved, offset)};
  }

  /// Other programs cut a fused tensor by the table's proportions, whatever went into it.
  static void check_splits_back(const Tensor& whole, const std::vector<Tensor>& pieces,
                                const Correspondence& names, std::uint64_t columns) {
    const std::vector<Range> rows = piece_rows(names, rows_of(whole), columns);
    if (!std::ranges::equal(rows, pieces, {}, &Range::count, rows_of)) {
      fail<FormatError>("{} do not have the proportions of {}", quote_some(names.hub),
                        quote(names.native));
    }
  }

  void split(const NamedTensor& entry, const Correspondence& names) {
    const Tensor whole = reshaped(entry.tensor, *names.reshaping, columns_for(entry));
    if (names.hub.size() == 1) return put(entry, names.hub.front(), whole);
    const std::vector<Range> rows = piece_rows(names, rows_of(whole), columns_for(entry));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      put(entry, names.hub[i], slice_rows(whole, rows[i]));
    }
  }

  void put(const NamedTensor& entry, const std::string& name, const Tensor& tensor) {
    const Tensor* earlier = result_.model.find(name);
    if (earlier == nullptr) return result_.model.add({name, tensor, {}, entry.is_linear});
    if (!have_same_bytes(*earlier, tensor)) {
      fail<UnsupportedError>("it and another tensor both become {}, but their values differ",
                             quote(name));
    }
    result_.dropped.push_back(entry.name);
  }

  const Model& source_;
  Side to_;
  Translation result_;
  std::set<std::string> joined_;
};

}  // namespace

Translation translate(const Model& model, const Family& family, const NameMap& map, Side to) {
  const Pattern unnamed = Pattern::any_glob(family.unnamed);
  Translator translator(model, to);
  for (const NamedTensor& entry : model.tensors()) {
    if (const auto names = map.find(opposite(to), entry.name)) {
      located(tensor_label(entry.name), [&] { translator.add(entry, *names); });
    } else {
      Translation& result = translator.result();
      (unnamed.found_in(entry.name) ? result.dropped : result.unknown).push_back(entry.name);
    }
  }
  return std::move(translator.result());
}

std::vector<Range> piece_rows(const Correspondence& names, std::uint64_t rows,
                              std::uint64_t columns) {
  const std::size_t count = names.hub.size();
  const Json& formulas = names.reshaping->piece_rows;
  const Json sizes =
      formulas.is_null() ? Json(count - 1, rows / count) : of_extents(formulas, rows, columns);
  std::vector<Range> pieces;
  std::uint64_t first = 0;
  for (const Json& size : sizes) {
    if (!size.is_number_integer() || size < 1 || size >= rows - first) break;
    pieces.push_back({first, size.get<std::uint64_t>()});
    first += pieces.back().count;
  }
  if (pieces.size() + 1 != count || (formulas.is_null() && rows % count != 0)) {
    fail<FormatError>("{} do not divide among {}", counted(rows, "row"), quote_some(names.hub));
  }
  pieces.push_back({first, rows - first});
  return pieces;
}

Tensor in_row_order(Side to, const Tensor& tensor, const Reshaping& reshaping,
                    std::uint64_t columns) {
  if (reshaping.qkv_head_size) {
    return reordered_qkv(tensor, *reshaping.qkv_head_size, to == Side::native);
  }
  if (reshaping.swaps_halves.is_null() && !reshaping.interleaved_heads) return tensor;
  const std::uint64_t rows = rows_of(tensor);
  const std::uint64_t heads = reshaping.interleaved_heads.value_or(1);
  if (heads == 0) {
    fail<UsageError>(
        "the order of its rows depends on the number of attention heads, which the weights do not "
        "show; pass the model's folder to --like");
  }
  if (rows % heads != 0 || rows / heads % 2 != 0) {
    fail<FormatError>("{} do not make {} of even length", counted(rows, "row"),
                      counted(heads, "group"));
  }
  const std::uint64_t size = rows / heads;
  if (reshaping.interleaved_heads) {
    return permute_rows(tensor, [size, to](std::uint64_t row) {
      const std::uint64_t r = row % size;
      const std::uint64_t half = size / 2;
      return row - r + (to == Side::native ? r / 2 + r % 2 * half : r % half * 2 + r / half);
    });
  }
  if (!is_true(of_extents(reshaping.swaps_halves, rows, columns))) return tensor;
  return permute_rows(tensor, [rows](std::uint64_t row) { return (row + rows / 2) % rows; });
}

Tensor reordered_qkv(const Tensor& tensor, std::uint64_t head_size, bool interleaves) {
  const std::uint64_t rows = rows_of(tensor);
  if (head_size == 0 || rows % head_size != 0 || rows / head_size % 3 != 0) {
    fail<FormatError>("{} do not make q, k and v with heads of {}", counted(rows, "row"),
                      head_size);
  }
  // The heads form a grid of 3 by `heads`, which is transposed.
  const std::uint64_t heads = rows / head_size / 3;
  const auto [across, down] = interleaves ? std::pair<std::uint64_t, std::uint64_t>(3, heads)
                                          : std::pair<std::uint64_t, std::uint64_t>(heads, 3);
  return permute_rows(tensor, [head_size, across, down](std::uint64_t row) {
    const std::uint64_t head = row / head_size;
    return (head % across * down + head / across) * head_size + row % head_size;
  });
}

}  // namespace weightcast
