#pragma once

// LoRA and its relatives: LoCon, LoHa, LoKr, DoRA and dense patches, in any trainer's dialect.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"
#include "weightcast/notes.h"
#include "weightcast/open.h"

namespace weightcast {

struct Lora {
  Model weights;
  double strength = 1;
  /// The strength for the text encoders; by default, `strength`.
  std::optional<double> text_strength{};
  /// The alpha that the adapter was trained with, which overrules what its files say.
  std::optional<double> alpha{};
  /// Whether the base already has the changes that training made to it, like PiSSA's residual
  /// model.
  bool altered_base = false;
};

/// Like `open`, but also takes a folder with one PEFT adapter for each component. Of a folder with
/// a model and an adapter, it takes the adapter.
Model open_lora(const std::filesystem::path& path, const OpenOptions& options = {},
                const Context& context = {});

struct Skipped {
  std::string module;
  std::string reason;
};

/// What became of one adapter's modules, under the names that its file gives them.
struct MergeReport {
  std::filesystem::path lora;
  double strength = 1;
  double text_strength = 1;
  std::vector<std::string> applied{};
  std::vector<Skipped> skipped{};
  Notes notes{};
};

struct Merged {
  Model model;
  std::vector<MergeReport> reports;
};

/// A lazy copy of `model` with the adapters' changes summed in F32. Each tensor keeps its type, and
/// `recode` and `plan` round the exact sum once. Throws `UsageError` if no module of an adapter
/// fits the model or, unless that is allowed, if any does not; or if an adapter needs its `alpha`
/// or `altered_base`. The result's config and tokenizer follow its weights.
Merged merge(const Model& model, std::span<const Lora> loras, bool allow_unmatched = false,
             const Context& context = {});

struct LoraDescription {
  std::string dialect;
  /// Empty if the names and widths do not tell.
  std::string family;
  /// How many modules there are of each component, algorithm, rank and scale.
  std::map<std::string, std::uint64_t> components;
  std::map<std::string, std::uint64_t> algorithms;
  std::map<std::uint64_t, std::uint64_t> ranks;
  std::map<double, std::uint64_t> scales;
  std::vector<std::string> trigger_words;
  /// Why the adapter cannot be used; empty if it can.
  std::string problem;
  /// The family of each of the `components` whose names and widths tell it.
  std::map<std::string, std::string> families{};
};

/// Nothing unless the model is an adapter or a textual-inversion embedding.
std::optional<LoraDescription> describe_lora(const Model& model, const Context& context = {});

struct LoraOptions {
  /// "kohya", "peft", "diffusers", "comfyui" or "ppdiffusers"; for an embedding also "a1111" and
  /// "bare". Empty goes by the output's name, or else by the input.
  std::string dialect{};
  /// The model that the adapter is for. It settles what the family's patterns do not.
  std::optional<Model> base{};
  /// Empty keeps each factor's type where its values are kept, and takes F32 where not.
  std::string type{};
  /// The word that calls up an embedding, if not the one in its file or its file's name.
  std::string word{};
  /// Of an SDXL embedding, take only "text_encoder" or "text_encoder_2".
  std::string component{};
  /// Leave out what the base lacks or the dialect cannot hold.
  bool allow_unmatched = false;
  bool force = false;
  /// As in `Lora`, for the functions that take one adapter as a `Model`.
  std::optional<double> alpha{};
  bool altered_base = false;
  /// The program that must load all of the result, such as "comfyui". It chooses the dialect.
  std::string target{};
};

/// Each module gets the least rank that keeps `energy`, and at most `rank`.
struct RankLimit {
  std::optional<std::uint64_t> rank{};
  /// A share of the sum of the squared singular values, above 0 and at most 1.
  std::optional<double> energy{};
};

struct WrittenModule {
  std::string name;
  std::string algorithm;
  /// 0 for a dense patch.
  std::uint64_t rank = 0;
  /// The norm of what was cut from its change, over the norm of that change.
  double relative_error = 0;
};

struct LoraReport {
  std::filesystem::path output;
  std::uint64_t bytes = 0;
  std::string dialect;
  std::string family;
  std::vector<WrittenModule> modules;
  std::vector<Skipped> skipped;
  Notes notes;
  /// `WrittenModule::relative_error` over all modules, including those that were left out.
  double relative_error = 0;
  /// The error of rounding the factors to `LoraOptions::type`.
  double rounding_error = 0;
};

// An empty `output` is named after the input, and put beside it.

/// Writes an adapter in another dialect, with the same effect on every weight. Textual-inversion
/// embeddings are converted too.
LoraReport convert_lora(const Model& lora, const std::filesystem::path& output,
                        const LoraOptions& options = {}, const Context& context = {});

/// One adapter whose change is exactly the sum of theirs.
LoraReport combine_loras(std::span<const Lora> loras, const std::filesystem::path& output,
                         const LoraOptions& options = {}, const Context& context = {});

/// The nearest adapter of a lower rank.
LoraReport resize_lora(const Model& lora, const std::filesystem::path& output,
                       const RankLimit& limit, const LoraOptions& options = {},
                       const Context& context = {});

/// The adapter that takes `base` nearest to `tuned`. With no `limit.rank`, the rank is at most 32,
/// or 256 if `limit.energy` is set.
LoraReport extract_lora(const Model& base, const Model& tuned, const std::filesystem::path& output,
                        const RankLimit& limit = {}, const LoraOptions& options = {},
                        const Context& context = {});

/// The document that the `lora` commands print with --json.
std::string to_json(const LoraReport& report);

}  // namespace weightcast
