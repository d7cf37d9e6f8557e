#pragma once

// What a tensor does in its model, as far as its name and shape tell in any family.

#include <cstdint>
#include <string_view>

#include "weightcast/model.h"

namespace weightcast {

enum class Role : std::uint8_t {
  vector,  ///< Of rank 0 or 1.
  norm,
  bias,
  parameter,    ///< Used directly by the model's code, and not through a layer.
  convolution,  ///< Any other weight of rank above 2.
  position_table,
  recurrence,  ///< A small kernel of a state-space or recurrent layer.
  router,      ///< Picks the experts in a mixture of them.
  token_embedding,
  other_embedding,  ///< By its name alone, so it may yet be a Linear layer.
  // The weights of Linear layers.
  head,
  value,
  fused_qkv,
  attention_output,
  down,
  linear,
  unknown_matrix,
};

/// Tells the roles of one model's tensors.
class Roles {
 public:
  explicit Roles(const Model& model);

  Role of(const NamedTensor& entry) const;

 private:
  const Model& model_;
  /// Whether layers call their matrix "weight", as in PyTorch; if so, any other name is a
  /// parameter.
  bool names_its_weights_;
};

/// A table with a row for each of a few kinds of input, and no vocabulary. Models index such a
/// table as it is stored.
bool is_tiny_table(const Model& model, const NamedTensor& entry);

/// Whether a matrix is [in, out], as its bias shows if it is not square.
bool is_input_major(const Model& model, const NamedTensor& entry);

/// GPT-2's Conv1D layers keep their weights as [in, out]. Other models give the same names to
/// Linear layers, so a name counts only in a model that has such layers.
bool has_conv1d_layers(const Model& model);
bool is_conv1d_name(std::string_view weight);

/// Whether the weight has a row for each token, as an embedding and a head do.
bool is_token_table(std::string_view weight);

/// The role that its name alone gives a layer with a matrix.
Role role_of_layer(std::string_view layer);

constexpr bool is_linear(Role role) { return role >= Role::head || role == Role::router; }

}  // namespace weightcast
