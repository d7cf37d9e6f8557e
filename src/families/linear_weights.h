#pragma once

// Which matrices are the weights of Linear layers, and so lie the other way round in Paddle.

#include <optional>
#include <string_view>

#include "families/roles.h"

namespace weightcast {

struct LinearVerdict {
  bool is_linear;
  /// Whether the verdict rests only on a naming convention.
  bool is_guess = false;
};

/// Judges one model's matrices by their names, their biases and their neighbours.
class LinearWeights {
 public:
  LinearWeights(const Model& model, bool is_in_paddle_layout);

  LinearVerdict of(const NamedTensor& matrix) const;

 private:
  bool lies_as_the_token_table(const NamedTensor& head) const;
  bool is_of_an_attention_layer(std::string_view name) const;

  const Model& model_;
  Roles roles_;
  bool is_in_paddle_layout_;
  bool has_conv1d_;
  const Tensor* token_table_;
};

/// Whether the shapes of a model's Linear weights show them to be [in, out]. Nothing if none tells.
/// Only biases are proof. The width of the token table counts if Paddle `is_suspected` already.
std::optional<bool> shapes_show_paddle_layout(const Model& model, bool is_suspected);

/// Records `NamedTensor::is_linear` in the metadata, since only Paddle's own files have a place for
/// it. Only matrices that `LinearWeights` would misjudge or have to guess are listed.
void record_linear_weights(Model& model, bool is_in_paddle_layout);

/// Applies and removes that record.
Model with_recorded_linear_weights(Model model);

}  // namespace weightcast
