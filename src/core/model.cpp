// Adding tensors to a `Model`, which detects tied ones, and finding them by name.

#include "weightcast/model.h"

#include <utility>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {

void Model::add(std::string name, Tensor tensor) { add({std::move(name), std::move(tensor)}); }

void Model::add(NamedTensor entry) {
  const std::size_t index = tensors_.size();
  if (!by_name_.try_emplace(entry.name, index).second) {
    fail<FormatError>("two tensors are named {}", quote(entry.name));
  }
  entry.tied_to.reset();
  const auto [first, is_new] = by_source_.try_emplace(&entry.tensor.source(), index);
  if (!is_new) {
    const NamedTensor& earlier = tensors_[first->second];
    if (earlier.tensor.dtype() == entry.tensor.dtype() &&
        earlier.tensor.shape() == entry.tensor.shape()) {
      entry.tied_to = earlier.name;
    }
  }
  tensors_.push_back(std::move(entry));
}

const Tensor* Model::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &tensors_[found->second].tensor;
}

const Tensor& Model::at(const std::string& name) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) fail<UsageError>("the model has no {}", tensor_label(name));
  return *tensor;
}

Model Model::without_tensors() const {
  Model result;
  result.metadata = metadata;
  result.config = config;
  result.components = components;
  result.side_files = side_files;
  result.origin = origin;
  return result;
}

}  // namespace weightcast
