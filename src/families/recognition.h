#pragma once

// `Recognition`: a model's parts, and what their families say of each tensor.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "families/mix.h"
#include "families/parts.h"

namespace weightcast {

enum class Care : std::uint8_t { none, sensitive, f32 };

/// What a tensor's family, or else the general rules, say about it. A tensor has the same trait in
/// either naming, and so the pieces of a fused weight get one type.
struct Trait {
  Role role;
  Care care = Care::none;
  const Part* part = nullptr;
  /// The first number in its name.
  Json block{};
  /// In the family's original naming and without a prefix, as far as the family's table tells.
  std::string name{};
};

/// Whether the tensor belongs to an autoencoder, of a known family or by its place in a pipeline.
bool is_autoencoders(std::string_view name, const Trait& trait);

/// A cheap handle, made once for each set of names and passed down. The model must outlive it.
class Recognition {
 public:
  Recognition(const Model& model, const Context& context)
      : Recognition(model, find_parts(model, context)) {}
  /// Takes the parts that were found in a model of the same names, such as before it was retyped.
  Recognition(const Model& model, std::vector<Part> parts);

  const Model& model() const;
  const std::vector<Part>& parts() const;

  Trait of(const NamedTensor& entry) const;

  /// The tensor's type in the family's own mix of that name, or else in the general recipe.
  DType type_in(const Recipe& recipe, const Trait& trait) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weightcast
