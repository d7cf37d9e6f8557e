#pragma once

// Describes the programs that `--for` names, and what each of their loaders accepts.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "families/recognition.h"
#include "families/targets/signs.h"

namespace weightcast {

enum class Container : std::uint8_t { gguf, file, folder };

/// Which quantized tensors a program unpacks. The bytes of any other are taken for plain numbers.
enum class Unpacks : std::uint8_t { linear_layers, layers, everything };

/// Which weights with scales beside them a program decodes.
enum class Decodes : std::uint8_t {
  nothing,
  comfyui_formats,
  comfyui_int8,
  listed_schemes,
  listed_in_comfyuis_newer_spellings,
  ggml_scales,
  what_the_config_names,
};

bool lists(const Names& names, std::string_view name);

struct Target;

/// One of a program's ways to load a model. An empty list allows anything.
struct Loader {
  Container container;
  /// The layout to write.
  std::string_view layout;
  bool is_for_text = false;
  bool runs_any_family = false;
  /// Whether the program gains denoisers faster than weightcast does, under their makers' names.
  bool runs_new_denoisers = false;
  /// The signs of other models that the loader runs, which weightcast has no family for or takes
  /// for a relative of one.
  Signs others{};
  Names prefixes{};
  bool takes_whole_pipelines = false;
  bool takes_shards = false;
  Decodes decodes = Decodes::nothing;
  std::vector<const encodings::Scheme*> schemes{};
  bool runs_decoders = false;

  // The rest concerns GGUF.
  /// If there are any, the program refuses others, but for those that the model's family lists.
  Names architectures{};
  /// What a model gets in place of an architecture that is refused, if any of them will do.
  std::string_view borrowed_architecture{};
  std::vector<DType> quantized_types{};
  Unpacks unpacks = Unpacks::everything;
  /// The layers that do not unpack, although others of their kind do, by `Trait::name`.
  std::optional<Pattern> plain_layers{};
  /// Python programs get BF16 from the gguf package as bytes, like any quantized type.
  bool bf16_is_packed = false;
  bool takes_only_floats = false;
  bool takes_fp8 = false;
  bool wants_f32_vectors = false;
  bool honours_recorded_shapes = false;
  bool needs_true_ranks = true;
  /// Whether ggml reads the file, and so five dimensions must be folded into four.
  bool is_ggml = false;
  std::size_t longest_name = SIZE_MAX;
  bool needs_hyperparameters = false;
  /// The counts of heads and key heads by which the loader undoes Llama's row order, whatever the
  /// file says.
  std::optional<std::pair<int, int>> fixed_heads{};

  /// Set by `targets`. A family's entry under this program's name says whether the loader runs it.
  const Target* target = nullptr;

  Takes takes(const Family& family) const;
  /// `family` is the model's, or null.
  bool knows_architecture(std::string_view architecture, const Family* family) const;
};

struct Target {
  std::string_view name;
  std::string_view title;
  std::vector<Loader> loaders;
};

std::span<const Target> targets();

/// In any letter case; the error for an unknown name lists them all.
const Target& find_target(std::string_view name);

/// Null if the program loads no such model from such a container.
const Loader* loader_for(const Target& target, Container container, const Model& model,
                         const std::vector<Part>& parts);

/// The rules that a GGUF follows when no program is named, chosen so that most programs load it.
const Loader& portable_loader(Purpose purpose);

/// Why the program cannot have this type in this place; empty if it can.
std::string_view objection(const Loader& loader, const Trait& trait, DType dtype,
                           const Shape& shape);

bool knows_type(const Loader& loader, DType dtype);
bool decodes(const Loader& loader, const Encoding& encoding);

/// The layers that ComfyUI builds from torch's own classes, by `Trait::name`.
const Pattern& plain_layers_of_comfyui();

/// Whether the model has a config that names one of diffusers' classes, and so has its names.
bool is_described_by_diffusers(const Model& model);

/// Whether a model of no known family has names that ComfyUI would have to change, or cannot use.
bool lacks_comfyui_names(const Model& model);

/// What ComfyUI and the original code of Stable Diffusion save a denoiser under.
inline constexpr std::string_view checkpoint_prefix = "model.diffusion_model.";
bool has_checkpoint_prefix(const Model& model);

/// The prefix under which ComfyUI would find a denoiser that is none of the parts, if there is one.
std::optional<std::string_view> prefix_of_new_denoiser(const Model& model,
                                                       const std::vector<Part>& parts);

/// The side of a family's naming that a layout stands for, or nothing if it has none such.
std::optional<Side> side_for(std::string_view layout, const Family& family);

}  // namespace weightcast
