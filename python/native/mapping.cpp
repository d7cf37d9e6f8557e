// Binds `io::Mappings`, through which `mmap=True` gets arrays that are views of a file.

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "io/mappings.h"

namespace weightcast::python {
namespace {

using MappedBytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;

std::optional<MappedBytes> claim(io::Mappings& mappings, const Tensor& tensor) {
  using Place = std::shared_ptr<std::byte>;
  const Place place = [&] {
    const nb::gil_scoped_release released;  // Checking a CRC reads the tensor.
    return mappings.claim(tensor);
  }();
  if (!place) return std::nullopt;
  const nb::capsule owner(new Place(place),
                          [](void* held) noexcept { delete static_cast<Place*>(held); });
  return MappedBytes(place.get(), {tensor.bytes()}, owner);
}

}  // namespace

void bind_mapping(nb::module_& module) {
  nb::class_<io::Mappings>(module, "Mappings").def(nb::init()).def("claim", claim);
}

}  // namespace weightcast::python
