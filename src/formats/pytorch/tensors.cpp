#include "formats/pytorch/tensors.h"

#include <algorithm>
#include <numeric>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "formats/pickle/ndarray.h"
#include "formats/pickle/tree.h"
#include "formats/pytorch/dtypes.h"

namespace weightcast::pytorch {
namespace {

using namespace pickle;

constexpr int deepest_wrapping = 16;

DType dtype_in(const Item& item) {
  const std::string_view name = global_name(item);
  const auto* type =
      std::ranges::find(torch_types, name.substr(name.find('.') + 1), &TorchType::name);
  if (type == torch_types.end()) {
    fail<UnsupportedError>("its type {} has no counterpart here", quote(name));
  }
  return type->dtype;
}

View geometry_in(std::span<const Item> arguments) {
  return {size_of(arguments[1], "its offset"), sizes_of(arguments[2], "its shape"),
          sizes_of(arguments[3], "its strides")};
}

/// PyTorch defers negation and conjugation, and saves the flag in place of the result.
class SignFlip final : public TensorSource {
 public:
  SignFlip(Tensor original, bool real, bool imaginary) : original_(std::move(original)) {
    const DTypeInfo& type = info(original_.dtype());
    if (real && type.kind != Kind::complex &&
        (type.kind != Kind::floating || type.block_bytes == 1)) {
      fail<UnsupportedError>("it is a negated view of {}", type.name);
    }
    const bool is_complex = type.kind == Kind::complex;
    if (real) sign_bytes_.push_back(type.block_bytes / (is_complex ? 2 : 1) - 1);
    if (imaginary && is_complex) sign_bytes_.push_back(type.block_bytes - 1);
  }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    original_.read(range, out, workspace);
    for (const std::size_t first : sign_bytes_) {
      for (std::size_t i = first; i < out.size(); i += out.size() / range.count) {
        out[i] ^= std::byte{0x80};
      }
    }
  }

  Element made_from(std::uint64_t index) const override { return {&original_, index}; }

 private:
  Tensor original_;
  std::vector<std::size_t> sign_bytes_;
};

Tensor unpacked(const Tensor& bytes, unsigned bits) {
  std::vector<float> values(std::size_t{1} << bits);
  std::iota(values.begin(), values.end(), 0.0F);
  const auto packing =
      bits == 4 ? encodings::Packing::low_nibble_first : encodings::Packing::low_pair_first;
  return encodings::look_up(bytes, packing, encodings::constants(values),
                            {bytes.elements() * (8 / bits)});
}

Tensor constant(const Item& number) {
  const auto* real = std::get_if<double>(&number);
  const auto* integer = std::get_if<std::int64_t>(&number);
  if (real == nullptr && integer == nullptr) {
    fail<FormatError>("its scale or zero point is not a number");
  }
  return encodings::constants(
      std::array{real != nullptr ? static_cast<float>(*real) : static_cast<float>(*integer)});
}

}  // namespace

std::optional<Tensor> TensorBuilder::build(const Item& item, int depth) {
  if (depth > deepest_wrapping) fail<FormatError>("it is wrapped over {} deep", deepest_wrapping);
  if (const Node* call = as(item, Type::call)) {
    return apply(global_name(call->head), call->arguments, depth);
  }
  const Node* persistent = as(item, Type::persistent);
  const auto storage = persistent == nullptr ? std::nullopt : storage_id(pickle_, persistent->head);
  if (!storage) return std::nullopt;
  const std::uint64_t elements = storage->bytes / info(storage->dtype).block_bytes;
  return view(*storage, storage->dtype, {0, {elements - std::min(elements, storage->offset)}, {1}});
}

std::optional<Tensor> TensorBuilder::apply(std::string_view function, const Item& arguments,
                                           int depth) {
  const auto given = [&](std::size_t at_least) -> Arguments {
    return items_of(arguments, at_least, "its arguments");
  };
  const auto optional = [&](std::size_t index) {
    return index < given(0).size() ? given(0)[index] : Item();
  };
  if (function == "torch._tensor._rebuild_from_type_v2" ||
      function == "torch._tensor._rebuild_from_type") {
    if (depth > deepest_wrapping) fail<FormatError>("it is wrapped over {} deep", deepest_wrapping);
    return apply(global_name(given(3)[0]), given(3)[2], depth + 1);
  }
  if (function == "torch.nn.parameter.Parameter" && !given(0).empty()) {
    return inner(given(1)[0], depth);
  }

  constexpr std::string_view family = "torch._utils._rebuild_";
  if (!function.starts_with(family)) return std::nullopt;
  const std::string_view kind = function.substr(family.size());
  if (kind == "tensor" || kind == "tensor_v2") return dense(given(4), std::nullopt, optional(6));
  if (kind == "tensor_v3") return dense(given(7), dtype_in(given(7)[6]), optional(7));
  if (kind == "parameter" || kind == "parameter_with_state") return inner(given(1)[0], depth);
  if (kind == "qtensor") return quantized(given(5), depth);
  if (kind == "device_tensor_from_numpy" || kind == "device_tensor_from_cpu_tensor") {
    return inner(given(1)[0], depth);
  }
  if (kind == "meta_tensor_no_storage") {
    return unreadable(dtype_in(given(2)[0]), sizes_of(given(2)[1], "its shape"),
                      "it was saved from the meta device, so the file holds no data for it");
  }
  if (kind == "wrapper_subclass") {
    return unreadable(
        dtype_in(given(3)[1]), sizes_of(given(3)[2], "its shape"),
        fmt::format("it is of the tensor subclass {}, which only its own library can decode",
                    quote(global_name(given(3)[0]))));
  }
  if (kind == "sparse_tensor") {
    fail<UnsupportedError>("it is a sparse tensor; save it after to_dense()");
  }
  fail<UnsupportedError>("it is a kind of tensor that weightcast does not read: {}", quote(kind));
}

Tensor TensorBuilder::inner(const Item& item, int depth) {
  std::optional<Tensor> tensor = build(item, depth + 1);
  if (!tensor) tensor = numpy_array(pickle_, item);
  if (!tensor) fail<UnsupportedError>("it wraps something that is not a known kind of tensor");
  return *std::move(tensor);
}

StorageId TensorBuilder::storage_in(const Item& item) const {
  const Node* persistent = as(item, Type::persistent);
  std::optional<StorageId> storage =
      persistent == nullptr ? std::nullopt : storage_id(pickle_, persistent->head);
  if (!storage) {
    fail<UnsupportedError>(
        "its storage was not written by torch.save; load it, and save it with that");
  }
  return *std::move(storage);
}

Tensor TensorBuilder::view(const StorageId& storage, DType dtype, View geometry) {
  geometry.offset = checked_add(geometry.offset, storage.offset);
  const std::tuple key(storage.key, dtype, geometry);
  if (const auto found = views_.find(key); found != views_.end()) return found->second;
  SharedBytes& bytes = storages_[storage.key];
  if (!bytes) bytes = load_(storage);
  if (bytes->size() != storage.bytes) {
    fail<FormatError>("its storage {} should have {} bytes but has {}", quote(storage.key),
                      storage.bytes, bytes->size());
  }
  const Tensor whole =
      stored_tensor(dtype, {storage.bytes / info(dtype).block_bytes}, bytes, 0, order_);
  return views_.emplace(key, strided_view(whole, geometry)).first->second;
}

Tensor TensorBuilder::dense(Arguments arguments, std::optional<DType> dtype, const Item& flags) {
  const StorageId storage = storage_in(arguments[0]);
  const View geometry = geometry_in(arguments);
  if (dtype == DType::F4) {
    Shape shape = geometry.shape.empty() ? Shape{1} : geometry.shape;
    shape.back() = checked_multiply(shape.back(), 2);
    return reinterpreted(view(storage, DType::U8, geometry), DType::F4, shape);
  }
  Tensor tensor = view(storage, dtype.value_or(storage.dtype), geometry);
  const bool negated = entry(pickle_, flags, "neg") == Item(true);
  const bool conjugated = entry(pickle_, flags, "conj") == Item(true);
  if (!negated && !conjugated) return tensor;
  return {tensor.dtype(), tensor.shape(),
          std::make_shared<SignFlip>(tensor, negated, negated != conjugated)};
}

Tensor TensorBuilder::quantized(Arguments arguments, int depth) {
  const StorageId storage = storage_in(arguments[0]);
  const View geometry = geometry_in(arguments);
  const bool is_packed = storage.bits < 8;
  Tensor stored =
      view(storage, storage.dtype, is_packed ? View{0, {storage.bytes}, {1}} : geometry);
  if (raw_) return stored;
  const Tensor codes = is_packed ? strided_view(unpacked(stored, storage.bits), geometry) : stored;

  const Arguments settings = items_of(arguments[4], 3, "its quantization settings");
  const std::string_view scheme = global_name(settings[0]);
  const bool is_per_channel = scheme.starts_with("torch.per_channel_affine") && settings.size() > 3;
  if (scheme != "torch.per_tensor_affine" && !is_per_channel) {
    fail<UnsupportedError>("it is quantized with the unknown scheme {}", quote(scheme));
  }
  const Tensor scales = is_per_channel ? inner(settings[1], depth) : constant(settings[1]);
  const Tensor zero_points = is_per_channel ? inner(settings[2], depth) : constant(settings[2]);
  encodings::Scaling scaling =
      is_per_channel ? encodings::per_channel(codes, size_of(settings[3], "its axis"), scales)
                     : encodings::per_tensor(codes, scales);
  scaling.zero_points = zero_points;
  return encodings::encoded(
      encodings::scaled(codes, std::move(scaling)),
      {.name = "TORCH_AFFINE", .parts = {{"weight", stored}}, .portable = false});
}

}  // namespace weightcast::pytorch
