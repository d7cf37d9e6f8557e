#include <nanobind/ndarray.h>

#include "bindings.h"
#include "io/mapped_files.h"
#include "operations/open_lora.h"

namespace weightcast::python {
namespace {

using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;

Model open_among(const io::MappedFiles& files, const std::filesystem::path& path,
                 const OpenOptions& options, const Run& run) {
  return run([&](const Context& context) {
    return open_lora({.options = options, .context = context, .files = files}, path);
  });
}

std::optional<Bytes> claim(io::MappedFiles& files, const Tensor& tensor) {
  using Place = std::shared_ptr<std::byte>;
  const Place place = files.claim(tensor);
  if (!place) return std::nullopt;
  const nb::capsule owner(new Place(place),
                          [](void* held) noexcept { delete static_cast<Place*>(held); });
  return Bytes(place.get(), {tensor.bytes()}, owner);
}

}  // namespace

void bind_mapping(nb::module_& module) {
  nb::class_<io::MappedFiles>(module, "MappedFiles")
      .def(nb::init())
      .def("open", open_among)
      .def("claim", claim);
}

}  // namespace weightcast::python
