#pragma once

// Builds tensors from the calls that a PyTorch pickle records: dense, quantized and wrapped.

#include <bit>
#include <functional>
#include <map>
#include <optional>
#include <tuple>

#include "core/strided_view.h"
#include "formats/pickle/node.h"
#include "formats/pytorch/storage.h"

namespace weightcast::pytorch {

/// Does what torch's `_rebuild_*` functions would have done, lazily.
class TensorBuilder {
 public:
  /// `load` gives the bytes of a storage. With `raw`, quantized tensors are left as their codes.
  TensorBuilder(const pickle::Pickle& pickle, std::function<SharedBytes(const StorageId&)> load,
                std::endian order, bool raw)
      : pickle_(pickle), load_(std::move(load)), order_(order), raw_(raw) {}

  /// Nothing if the item is not a tensor.
  std::optional<Tensor> build(const pickle::Item& item, int depth = 0);

 private:
  using Arguments = std::span<const pickle::Item>;

  std::optional<Tensor> apply(std::string_view function, const pickle::Item& arguments, int depth);
  Tensor inner(const pickle::Item& item, int depth);
  StorageId storage_in(const pickle::Item& item) const;
  Tensor view(const StorageId& storage, DType dtype, View geometry);
  Tensor dense(Arguments arguments, std::optional<DType> dtype, const pickle::Item& flags);
  Tensor quantized(Arguments arguments, int depth);

  const pickle::Pickle& pickle_;
  std::function<SharedBytes(const StorageId&)> load_;
  std::endian order_;
  bool raw_;
  std::map<std::string, SharedBytes> storages_;
  /// One handle for each view, so that tied weights are known as tied.
  std::map<std::tuple<std::string, DType, View>, Tensor> views_;
};

}  // namespace weightcast::pytorch
