#include "families/layouts/shapes.h"

#include "core/sizes.h"
#include "formats/gguf/gguf.h"

namespace weightcast {
namespace {

/// The tensor's shape at its true rank, or nothing if that cannot be worked out.
std::optional<Shape> with_rank(std::size_t rank, const NamedTensor& entry, const Model& model) {
  Shape shape = entry.tensor.shape();
  if (rank <= gguf::highest_ggml_rank) {
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return shape;
  }
  // A convolution has as many outputs as biases.
  const Tensor* bias = model.find(entry.name.substr(0, entry.name.rfind('.')) + ".bias");
  if (shape.size() + 1 != rank || bias == nullptr || bias->elements() == 0 ||
      shape[0] % bias->elements() != 0) {
    return std::nullopt;
  }
  shape[0] /= bias->elements();
  shape.insert(shape.begin(), bias->elements());
  return shape;
}

}  // namespace

std::map<std::string, Shape> lost_shapes(const Model& model, const std::vector<Part>& parts) {
  std::map<std::string, Shape> shapes;
  for (const Part& part : parts) {
    for (const auto& [glob, rank] : part.family->ranks) {
      const Pattern pattern = Pattern::glob(glob);
      for (const NamedTensor& entry : model.tensors()) {
        if (rank > max_rank || entry.tensor.shape().size() >= rank ||
            owner_of(entry.name, parts) != &part ||
            !pattern.found_in(name_in(part, model, entry.name))) {
          continue;
        }
        if (const auto shape = with_rank(rank, entry, model)) shapes.emplace(entry.name, *shape);
      }
    }
  }
  return shapes;
}

Model with_shapes(const Model& model, const std::map<std::string, Shape>& shapes) {
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    const auto found = shapes.find(entry.name);
    if (found != shapes.end()) entry.tensor = entry.tensor.reshaped(found->second);
    result.add(std::move(entry));
  }
  return result;
}

}  // namespace weightcast
