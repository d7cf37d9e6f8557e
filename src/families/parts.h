#pragma once

// Finds the models of known families in a file or a pipeline, and takes them out.

#include <string>
#include <vector>

#include "families/extras.h"
#include "families/facts.h"
#include "weightcast/model.h"

namespace weightcast {

/// One recognised model in a file or a pipeline.
struct Part {
  const Family* family;
  const Naming* naming;
  std::string prefix;
  /// What a diffusers pipeline calls it.
  std::string component{};
  /// Null unless the pipeline's family has a place for it.
  const Slot* slot = nullptr;
  /// The weights that the family does not account for, under their whole names.
  Strings strangers{};

  Side side() const { return naming->side; }
  /// A relative is never renamed, cut down or given a config as if it were of the family.
  bool is_relative() const { return !strangers.empty(); }
  /// The family's title, or "Relative of" that.
  std::string title() const;
};

/// Recognises the models without reading any values. The denoiser comes first.
std::vector<Part> find_parts(const Model& model, const Context& context);

/// The part with the longest prefix that the name starts with, or null.
const Part* owner_of(std::string_view name, const std::vector<Part>& parts);

/// Whether the tensor lies beside the parts, and is not one that ComfyUI saves beside any denoiser.
bool is_stray(const NamedTensor& entry, const std::vector<Part>& parts);

/// A matrix or a kernel that no part owns, or null if there is none.
const NamedTensor* stray_weight(const Model& model, const std::vector<Part>& parts);

/// Throws if the first part is only a piece of an unknown model, and so cannot stand in for it.
void require_first_part_is_the_model(const Model& model, const std::vector<Part>& parts);

/// A tensor's name as its family's tables have it: without the part's prefix, and with the
/// family's optional one.
std::string name_in(const Part& part, const Model& model, std::string_view name);

/// The part as a model by itself, with its own config and metadata.
Model extract(const Model& model, const std::vector<Part>& parts, const Part& part);

/// What the model, or its GGUF metadata, says of the part's config; null if nothing.
Json known_config(const Model& model, const Part& part);

/// The metadata key under which a single file keeps the config of one of its components.
std::string component_config_key(std::string_view component);

}  // namespace weightcast
