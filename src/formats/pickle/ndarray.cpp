#include "formats/pickle/ndarray.h"

#include <algorithm>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "formats/numpy/dtypes.h"
#include "formats/pickle/latin1.h"
#include "kernels/numbers.h"

namespace weightcast::pickle {
namespace {

/// Nothing for arrays of objects, strings and the like, which are settings and not weights.
std::optional<numpy::ElementType> element_type(const Pickle& pickle, const Item& dtype) {
  const std::vector<Item>* arguments = call_to(dtype, "numpy.dtype", 1);
  if (arguments == nullptr) fail<UnsupportedError>("its NumPy type is of an unknown class");
  if (const std::string_view name = global_name(arguments->front()); !name.empty()) {
    // ml_dtypes names its types as PyTorch does.
    const std::optional<DType> known = find_dtype(name.substr(name.rfind('.') + 1));
    if (!known) fail<UnsupportedError>("NumPy type {} has no counterpart here", quote(name));
    return numpy::ElementType{*known};
  }
  const std::string code = pickle.text(arguments->front());
  if (code.find_first_of("OSUMm") == 0) return std::nullopt;
  const Item order = items_of(as(dtype, Type::call)->state, 2, "a NumPy type's state")[1];
  return numpy::element_type(pickle.text(order) + code);
}

SharedBytes contents_of(const Pickle& pickle, const Item& string) {
  if (!is_text(string)) fail<FormatError>("the array's data is missing");
  const Node& node = *std::get<Node*>(string);
  return node.length == 0 ? memory_source(node.text)
                          : slice(pickle.source, node.offset, node.length);
}

SharedBytes array_data(const Pickle& pickle, const Item& data, std::uint64_t size) {
  // Before protocol 3 there were no bytes, so they travel as the Latin-1 encoding of a string.
  if (const auto* arguments = call_to(data, "_codecs.encode", 1)) {
    return latin1_bytes(contents_of(pickle, arguments->front()), size);
  }
  if (as(data, Type::text) != nullptr) return latin1_bytes(contents_of(pickle, data), size);
  SharedBytes bytes =
      call_to(data, "builtins.bytes", 0) != nullptr ? memory_source("") : contents_of(pickle, data);
  if (bytes->size() != size) {
    fail<FormatError>("impossible size: it needs {} bytes but has {}", size, bytes->size());
  }
  return bytes;
}

std::optional<Tensor> array_of(const Pickle& pickle, const Item& dtype, const Shape& shape,
                               const Item& data) {
  const std::optional<numpy::ElementType> type = element_type(pickle, dtype);
  if (!type) return std::nullopt;
  const std::uint64_t size = byte_size(type->dtype, checked_elements(type->dtype, shape));
  return stored_tensor(type->dtype, shape, array_data(pickle, data, size), 0, type->order);
}

Tensor column_major(const Tensor& stored) {
  return strided_view(stored, {0, stored.shape(), column_major_strides(stored.shape())});
}

/// Logical axis k is axis `order[k]` of the row-major array in memory.
Tensor permuted(const Tensor& stored, const std::vector<std::uint64_t>& order) {
  const Shape& shape = stored.shape();
  std::vector<std::uint64_t> axes(shape.size());
  for (std::size_t k = 0; k < axes.size(); ++k) axes[k] = k;
  if (!std::ranges::is_permutation(order, axes)) {
    fail<FormatError>("{} is no order of axes", shape_text(order));
  }
  View view;
  for (const std::uint64_t axis : order) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(checked_elements(DType::U8, std::span(shape).subspan(axis + 1)));
  }
  return strided_view(stored, view);
}

}  // namespace

std::optional<Tensor> numpy_array(const Pickle& pickle, const Item& item) {
  if (call_to(item, "numpy.core.multiarray._reconstruct", 0) != nullptr) {
    std::span<const Item> state = items_of(as(item, Type::call)->state, 4, "an array's state");
    if (state.size() > 4) state = state.subspan(1);  // A version number.
    const auto stored = array_of(pickle, state[1], sizes_of(state[0], "its shape"), state[3]);
    const bool is_fortran = state[2] == Item(true) || state[2] == Item(std::int64_t{1});
    return stored && is_fortran ? column_major(*stored) : stored;
  }
  if (const auto* arguments = call_to(item, "numpy.core.numeric._frombuffer", 4)) {
    const std::vector<Item>& parts = *arguments;
    auto stored = array_of(pickle, parts[1], sizes_of(parts[2], "its shape"), parts[0]);
    const std::string order = pickle.text(parts[3]);
    if (!stored || order == "C") return stored;
    if (order == "F") return column_major(*stored);
    if (order != "K" || parts.size() < 5) {
      fail<UnsupportedError>("NumPy's order {} is unknown", quote(order));
    }
    return permuted(*stored, sizes_of(parts[4], "its axis order"));
  }
  return std::nullopt;
}

std::optional<Value> numpy_scalar(const Pickle& pickle, const Item& item) try {
  const std::vector<Item>* arguments = call_to(item, "numpy.core.multiarray.scalar", 2);
  const auto scalar =
      arguments == nullptr ? std::nullopt : array_of(pickle, (*arguments)[0], {}, (*arguments)[1]);
  if (!scalar || info(scalar->dtype()).kind == Kind::complex) return std::nullopt;
  const std::vector<std::byte> bytes = scalar->read_all();
  if (scalar->dtype() == DType::I64) return load<std::int64_t>(bytes.data());
  if (scalar->dtype() == DType::U64) return load<std::uint64_t>(bytes.data());
  double number = 0;
  kernels::decode(scalar->dtype(), bytes.data(), std::span(&number, 1));
  if (scalar->dtype() == DType::BOOL) return number != 0;
  if (info(scalar->dtype()).kind == Kind::integer) return static_cast<std::int64_t>(number);
  return number;
} catch (const UnsupportedError&) {
  return std::nullopt;  // A setting of some exotic type is no reason to refuse the weights.
}

}  // namespace weightcast::pickle
