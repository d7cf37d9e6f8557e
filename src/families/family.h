#pragma once

// A family as its JSON description gives it; docs/families.md explains each field. The built-in
// descriptions are in data/. A member that is still `Json` holds formulas or a table of names.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/json.h"
#include "core/text/pattern.h"
#include "families/roles.h"
#include "weightcast/context.h"

namespace weightcast {

using Strings = std::vector<std::string>;
template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

/// A file's models are listed in this order, and families are tried in the opposite one.
enum class Purpose : std::uint8_t { denoiser, vae, text, controlnet, ip_adapter, vision, other };

struct PurposeNames {
  std::string_view in_description;
  /// What a diffusers pipeline usually calls such a model.
  std::string_view component;
  std::string_view comfyui_folder;
};

inline constexpr auto purpose_names = std::to_array<PurposeNames>({
    {"denoiser", "transformer", "diffusion_models"},
    {"vae", "vae", "vae"},
    {"text", "text_encoder", "text_encoders"},
    {"controlnet", "controlnet", "controlnet"},
    {"ip-adapter", "ip_adapter", "ipadapter"},
    {"vision", "image_encoder", "clip_vision"},
    {"other", "model", ""},
});

constexpr const PurposeNames& names_of(Purpose purpose) {
  return purpose_names[static_cast<std::size_t>(purpose)];
}

/// A family has at most two namings: that of Hugging Face's libraries, and one other.
enum class Side : std::uint8_t { native, huggingface };

constexpr Side opposite(Side side) {
  return side == Side::huggingface ? Side::native : Side::huggingface;
}

/// The side of the naming that a description calls so.
constexpr Side side_of(std::string_view naming) {
  return naming == "diffusers" || naming == "transformers" ? Side::huggingface : Side::native;
}

struct Naming {
  std::string name;
  Side side;
  /// The tensor by which the family is found under any prefix.
  std::string anchor;
  /// Further tensors that must be there, and formulas that must be true.
  Strings signs;
};

/// The place of one model in a pipeline, with what that changes in its config and tensors.
struct Slot {
  std::string component;
  std::string family;
  /// In a single file. The first is the one written.
  Strings prefixes{};
  Side side_in_file = Side::native;
  Json assumed{};
  Strings unused{}, identity{};
  /// Other families that can take the place.
  Strings alternatives{};
  /// The module that has the model's class, if it is not that of the config's library.
  std::string library{};
  /// Whether a file of the denoiser alone holds this model too, under the denoiser's prefix.
  bool is_inner = false;
};

struct PipelineLayout {
  Json index, scheduler;
  std::string doubt;
  std::vector<Slot> slots;
};

/// What a model in its original names holds in place of a config.json. All are formulas.
struct SingleFile {
  Json tensors, metadata, settings, respell;
};

/// Fused projections whose rows are in either of two orders.
struct UncertainQkv {
  Strings tensors;
  Json head_size;
  /// The class in the config of a folder that has them interleaved.
  std::string interleaved_in;
};

struct AdapterRules {
  Json signs, unlike, names;
  Strings alike, unloaded, widen, comfyui_prefix;
  Side kohya = Side::native;
  bool replaces_norms = false;
  bool is_vague = false;
};

/// How llama.cpp's metadata holds the values of a config.
struct GgufMetadata {
  struct Key {
    std::string name, type, config_name;
    Json usual;
    bool is_required = false;
  };
  std::vector<Key> keys;
  Strings implied;
};

/// In which of a family's namings a program loads it from one kind of container.
enum class Takes : std::uint8_t { nothing, usual, either };

struct Program {
  Takes gguf{}, file{}, folder{};
  Strings architectures;
  /// What the program needs of the model, in words, with the formula that says if it is so.
  ByName<Json> needs;
  bool needs_tokenizer = false;
  ByName<Strings> lora, lora_misses;
};

/// A `Rename` whose new text may be a formula. A false one leaves the names alone.
struct Respelling {
  std::string from, to;
};

struct HubEntry {
  std::string pattern, tag, task;
  std::uint64_t rank = 0;
};

struct Family {
  std::string name, title, prefix, optional_prefix, comfyui_folder;
  Purpose purpose = Purpose::denoiser;
  std::vector<Naming> namings;
  /// Absent if the description leaves it to the model's structure.
  std::optional<Strings> sensitive;
  Strings before, modules, f32, unnamed, decoder, needs, doubtful, defining;
  Json variant, companions, architecture, let, groups, names, config, assumed = Json::object();
  std::vector<std::pair<Role, Strings>> roles;
  ByName<std::vector<std::pair<Role, Json>>> mixes;
  ByName<std::uint64_t> ranks;
  /// For a text model: the renames for each container, and the tensor that holds its tokenizer.
  ByName<std::vector<Respelling>> respell;
  Json tokenizer_tensor;
  PipelineLayout pipeline;
  SingleFile single_file;
  UncertainQkv uncertain_qkv;
  AdapterRules adapters;
  GgufMetadata gguf;
  /// By target. If it is empty, only a program's general rules can be checked.
  ByName<Program> programs;
  HubEntry hub;
  /// The fields that a family inherits by extending this one.
  Json heritage;

  /// Null if the family has no naming on that side.
  const Naming* naming(Side side) const;
  const Slot* slot(std::string_view component) const;
  /// An empty entry if the program does not run the family.
  const Program& program(std::string_view target) const;
};

/// All families in the order to try them: the user's, last given first, and then the built-in text
/// models, autoencoders and denoisers. Each comes before those that it extends or its `before`
/// names.
std::vector<const Family*> families(const Context& context);

/// Like `families`, but of the built-in ones only those whose anchor the model has are parsed.
std::vector<const Family*> families_anchored_in(const Model& model, const Context& context);

/// Null if there is none of that name.
const Family* find_family(std::string_view name, const Context& context);

/// Reads a description, which may extend a known family. `FormatError` names a faulty field.
Family parse_family(Json description, const Context& context);

/// The strings of a list, or the one string, or none.
Strings strings_in(const Json& value);

}  // namespace weightcast
