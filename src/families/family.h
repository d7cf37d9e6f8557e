#pragma once

// A family as its JSON description gives it; docs/families.md explains each field. The built-in
// descriptions are in data/.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/json.h"
#include "core/text/pattern.h"
#include "weightcast/context.h"

namespace weightcast {

enum class Purpose : std::uint8_t { denoiser, vae, text };

/// A family has at most two namings: that of Hugging Face's libraries, and one other.
enum class Side : std::uint8_t { native, huggingface };

constexpr Side opposite(Side side) {
  return side == Side::huggingface ? Side::native : Side::huggingface;
}

/// The side of the naming that a description calls so.
Side side_of(std::string_view naming);

struct Naming {
  std::string name;
  Side side;
  /// The tensor by which the family is found under any prefix.
  std::string anchor;
  /// Further tensors that must be there, and formulas that must be true.
  std::vector<std::string> signs;
};

/// The place of one model in a pipeline.
struct Slot {
  std::string component;
  std::string family;
  /// In a single file. The first is the one written.
  std::vector<std::string> prefixes;
  Side side_in_file = Side::native;
  /// The whole entry, with what it changes in the model's config and tensors.
  Json description;
};

struct Family {
  std::string name;
  std::string title;
  Purpose purpose = Purpose::denoiser;
  /// What transformers sometimes leaves out before each name.
  std::string optional_prefix;
  std::vector<Naming> namings;
  std::vector<Slot> slots;
  bool is_built_in = false;
  /// The JSON description, with the fields inherited from the family that this one extends.
  Json description;

  /// Null if the description lacks it.
  const Json& operator[](std::string_view field) const { return field_of(description, field); }

  /// Null if the family has no naming on that side.
  const Naming* naming(Side side) const;
  const Slot* slot(std::string_view component) const;
};

/// In the order to try them: text models, autoencoders and then denoisers, each before the family
/// that it extends and those that its `before` names.
const std::vector<const Family*>& built_in_families();

/// The user's families, last given first, and then the built-in ones, in the order to try them.
std::vector<const Family*> families(const Context& context);

/// Null if there is none of that name.
const Family* find_family(std::string_view name, const Context& context);

/// Throws `FormatError` that names the faulty field.
std::shared_ptr<const Family> parse_family(std::string_view text, const Context& context);

/// The strings of a list, or the one string, or none.
std::vector<std::string> strings_in(const Json& value);

/// One pattern for a list of globs. It matches nothing if the list is empty.
Pattern any_of_globs(const Json& globs);

}  // namespace weightcast
