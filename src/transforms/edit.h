#pragma once

// Transforms that change which tensors a model has and what they are called, but no value.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/edits.h"
#include "weightcast/model.h"

namespace weightcast {

/// Warns of each glob that matches nothing, and throws `UsageError` if no tensor is left.
Model select(const Model& model, const std::vector<std::string>& include,
             const std::vector<std::string>& exclude, const Context& context);

Model filter(const Model& model, const std::function<bool(const std::string& name)>& keeps);

Model rename(const Model& model, const std::vector<Rename>& renames, const Context& context);

/// The tensors whose names start with `prefix`, without it.
Model under_prefix(const Model& model, std::string_view prefix);

/// Text for a key that holds a number or a boolean is parsed as that type.
void set_metadata(Metadata& metadata, const Metadata& changes);

/// Throws `UsageError` unless `text` is a value of the named type.
Value parse_setting(std::string_view key, std::string_view type, std::string_view text);

}  // namespace weightcast
