#pragma once

// The common form into which every adapter dialect is read: a list of patches, one per change.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/change.h"
#include "families/family.h"
#include "weightcast/lora.h"

namespace weightcast::adapters {

/// Which model of a pipeline a patch is for. Dialects number the text encoders in different ways,
/// so these go by what the encoder is.
enum class Owner : std::uint8_t { unknown, denoiser, text, clip_g, t5 };

constexpr bool is_text(Owner owner) { return owner >= Owner::text; }
std::string_view title_of(Owner owner);

/// DoRA: the length that each row, or each input, has once the change is added.
struct Magnitude {
  Tensor lengths;  ///< A vector.
  bool is_per_input = false;
};

/// What to do to one tensor.
struct Patch {
  /// The module's name as the file spells it, for messages.
  std::string label;
  Owner owner = Owner::unknown;
  /// The name of a layer, or of a parameter that belongs to no layer.
  std::string module;
  /// Whether `module` has underscores for its dots.
  bool is_flat = false;
  bool is_bias = false;
  Change change;
  double scale = 1;
  std::optional<Magnitude> magnitude{};
  /// Whether the file says that the layer keeps its weight as [in, out].
  bool is_turned = false;
  /// Whether the file says that the layer is a table of embeddings.
  bool is_embedding = false;
  /// Whether a base has supplied the weight's full shape, which LoHa and LoKr do not record.
  bool has_its_axes = false;
  /// False for a parameter or a norm, which no program applies factors to.
  bool is_layer = true;
  /// The family's naming that `module` is in, once that is known.
  std::optional<Side> side{};
  /// Whether the trainer wrote to the base's own tensor, and so to all that are tied to it.
  bool reaches_ties = false;
  /// For PEFT's trainable tokens, the rows of the weight that a replacement's rows stand for.
  std::vector<std::uint64_t> rows{};

  bool is_sum() const { return !magnitude && !std::holds_alternative<Replacement>(change); }
};

/// The equivalent patch for the transposed weight.
Patch turned(Patch patch);

/// The strength at which a patch for `owner` is applied. Throws `UsageError` unless the patch's
/// alpha stays finite in F32 with it.
double strength_of(const Lora& lora, const Patch& patch, Owner owner);

/// "LoRA", "LoHa with DoRA", "difference".
std::string algorithm_of(const Patch& patch);

/// The endings that may turn the patch's module name into its tensor's name, likeliest first.
std::vector<std::string_view> endings_of(const Patch& patch);

/// A tensor's name without such an ending.
std::string module_of(const std::string& tensor);

struct Adapter {
  std::string dialect;
  std::vector<Patch> patches;
  /// Tensors that change no weight.
  std::vector<Skipped> ignored{};
  /// Tensors that weightcast does not understand.
  std::vector<Skipped> unknown{};
  Notes notes{};
  /// PEFT's config, where there was one.
  Json peft_config{};
  /// Why the adapter's scale is not known; empty if it is known.
  std::string doubt{};
  /// The method that altered the base before training, such as "pissa"; empty if none did.
  std::string alteration{};
};

/// Whether the model holds factors without the weights that they change.
bool looks_like_adapter(const Model& model);

/// Throws `FormatError` or `UnsupportedError`, naming the module. `alpha` overrules the file's.
/// Code that merges or rewrites an adapter calls usable.h instead, which checks more.
Adapter read_adapter(const Model& model, std::optional<double> alpha = std::nullopt);

std::string flattened(std::string name);

/// A message for modules that cannot be used, with the first few of each reason.
std::string reasons_text(const std::vector<Skipped>& skipped);

}  // namespace weightcast::adapters
