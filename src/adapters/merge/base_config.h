#pragma once

// Updates a base's configs and tokenizers when an adapter gives it more tokens or more inputs.

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "adapters/merge/ties.h"
#include "core/text/json.h"

namespace weightcast::adapters {

/// Does nothing if there is no config.
void edit_config(std::optional<std::string>& config, const std::function<void(Json&)>& edit);

/// A copy of the model in which `name` holds `tensor`.
Model with_tensor(const Model& model, const std::string& name, const Tensor& tensor);

/// Takes a changed copy of the ties' model, and corrects the sizes in its configs. Throws
/// `UsageError` if only some of the tensors with a row for each token have changed their size.
Model with_new_sizes(Model merged, const Ties& ties, const Context& context);

/// An adapter that changes a tensor with a row for each token, and that tensor's name in the base.
struct TokenChange {
  const Model* adapter;
  std::string tensor;
};

/// The tokenizers that those adapters were saved with replace the model's. Throws `UsageError` if
/// two of them differ.
void take_tokenizers(Model& merged, std::span<const TokenChange> changes);

}  // namespace weightcast::adapters
