// Binds `Tensor`, and moves bytes between tensors and the arrays that Python owns.

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include <cstring>

#include "bindings.h"
#include "core/derived_tensors.h"
#include "core/fail.h"
#include "transforms/amended.h"
#include "weightcast/load.h"

namespace weightcast::python {
namespace {

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Reads an array that Python owns, and keeps it alive.
class Borrowed final : public TensorSource {
 public:
  Borrowed(ConstBytes bytes, DType dtype) : bytes_(std::move(bytes)), dtype_(dtype) {}

  void read(Range range, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    std::memcpy(out.data(), bytes_.data() + byte_size(dtype_, range.first), out.size());
  }

 private:
  ConstBytes bytes_;
  DType dtype_;
};

DType dtype_named(std::string_view name) {
  const std::optional<DType> dtype = find_dtype(name);
  if (!dtype) fail<UsageError>("'{}' is no type", name);
  return *dtype;
}

Tensor borrow(const ConstBytes& bytes, std::string_view type, Shape shape) {
  const DType dtype = dtype_named(type);
  Tensor tensor(dtype, std::move(shape), std::make_shared<Borrowed>(bytes, dtype));
  if (tensor.bytes() != bytes.size()) {
    fail<UsageError>("{} bytes do not make {} {}", bytes.size(), type, tensor.shape());
  }
  return tensor;
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  using enum DType;
  static const std::map<DType, Code> codes{{BOOL, Code::Bool},
                                           {U8, Code::UInt},
                                           {U16, Code::UInt},
                                           {U32, Code::UInt},
                                           {U64, Code::UInt},
                                           {I8, Code::Int},
                                           {I16, Code::Int},
                                           {I32, Code::Int},
                                           {I64, Code::Int},
                                           {F16, Code::Float},
                                           {F32, Code::Float},
                                           {F64, Code::Float},
                                           {BF16, Code::Bfloat},
                                           {F8_E4M3, Code::Float8_E4M3FN},
                                           {F8_E4M3FNUZ, Code::Float8_E4M3FNUZ},
                                           {F8_E5M2, Code::Float8_E5M2},
                                           {F8_E5M2FNUZ, Code::Float8_E5M2FNUZ},
                                           {F8_E8M0, Code::Float8_E8M0FNU},
                                           {C64, Code::Complex},
                                           {C128, Code::Complex}};
  const auto found = codes.find(dtype);
  if (found == codes.end()) {
    fail<UnsupportedError>("{} is no type of an array; pass packed=True, or leave the tensor out",
                           name_of(dtype));
  }
  return {static_cast<std::uint8_t>(found->second),
          static_cast<std::uint8_t>(8 * info(dtype).block_bytes), 1};
}

/// A DLPack view of `bytes`, which it keeps alive.
nb::ndarray<nb::array_api> typed(nb::handle bytes, std::string_view type,
                                 const std::vector<std::size_t>& shape) {
  const auto array = nb::cast<Bytes>(bytes, false);
  const DType dtype = dtype_named(type);
  if (unreadable(dtype, {shape.begin(), shape.end()}, "").bytes() != array.size()) {
    fail<UsageError>("{} bytes do not make {} {}", array.size(), type, shape);
  }
  return {array.data(), shape.size(),       shape.data(),          bytes,
          nullptr,      dlpack_type(dtype), nb::device::cpu::value};
}

void read(const std::vector<std::tuple<std::string, Tensor, nb::object>>& wanted, const Run& run) {
  std::vector<Bytes> places;
  std::vector<Delivery> deliveries;
  for (const auto& [name, tensor, place] : wanted) {
    const Bytes& bytes = places.emplace_back(nb::cast<Bytes>(place, false));
    deliveries.push_back(
        {name, tensor, std::as_writable_bytes(std::span(bytes.data(), bytes.size()))});
  }
  run([&](const Context& context) {
    read_into(deliveries, context);
    return true;
  });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", [](const Tensor& tensor) { return name_of(tensor.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("bytes", &Tensor::bytes)
      .def_prop_ro("stored_type", &Tensor::stored_type)
      .def_prop_ro("stored_bytes", &Tensor::stored_bytes)
      .def_prop_ro("is_floating",
                   [](const Tensor& tensor) { return info(tensor.dtype()).kind == Kind::floating; })
      .def_prop_ro(
          "is_quantized",
          [](const Tensor& tensor) { return info(tensor.dtype()).kind == Kind::quantized; })
      .def("reshaped", &Tensor::reshaped)
      .def("decoded", &decoded)
      .def(
          "recoded",
          [](const Tensor& tensor, std::string_view type, std::optional<double> limit) {
            return recode(tensor, dtype_named(type),
                          limit ? std::optional(Clamp{*limit}) : std::nullopt);
          },
          nb::arg(), nb::arg().none());
  module.def("block_of", [](std::string_view type) {
    const DTypeInfo& known = info(dtype_named(type));
    return std::pair(known.block_elements, known.block_bytes);
  });
  module.def("borrow", borrow).def("typed", typed).def("read", read);
}

}  // namespace weightcast::python
