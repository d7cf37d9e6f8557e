#pragma once

// Looks up each tensor's role and sensitivity in its family, from which its type is chosen.

#include <cstdint>
#include <memory>
#include <optional>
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

/// Throws unless each role and mix that the family names exists, and each type that is no formula.
void check_roles_and_mixes(const Family& family);

class Traits {
 public:
  Traits(const Model& model, const Context& context);
  Traits(const Traits&) = delete;
  Traits& operator=(const Traits&) = delete;
  ~Traits();

  const std::vector<Part>& parts() const { return parts_; }

  Trait of(const NamedTensor& entry) const;

  /// The tensor's type in the family's own mix of that name, or else in the general recipe.
  DType type_in(const Recipe& recipe, const Trait& trait) const;

 private:
  struct Tables;
  const Tables& tables_of(const Part& part) const;

  const Model& model_;
  Roles roles_;
  std::vector<Part> parts_;
  std::vector<std::unique_ptr<Tables>> tables_;
};

}  // namespace weightcast
