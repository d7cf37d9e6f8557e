#pragma once

// The step of a plan that puts a model in the layout of --layout or --for, or in its usual one.

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "families/targets/target.h"
#include "weightcast/convert.h"

namespace weightcast {

inline constexpr auto layouts = std::to_array<std::string_view>(
    {"original", "diffusers", "transformers", "llamacpp", "openclip", "keep"});

struct Arranged {
  /// Nothing if the model stays as it is.
  std::optional<Model> model{};
  /// The rules that the types must keep to; null if there are none.
  const Loader* loader = nullptr;
};

/// Gives a model the names, shapes, config and metadata that the layout or the target asks for or,
/// if neither is given, that suit the container. No value changes.
Arranged arrange(const Model& model, const ConvertOptions& options, Container container,
                 bool to_folder, Notes& notes, const Context& context);

}  // namespace weightcast
