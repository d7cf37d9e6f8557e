#pragma once

// Converting a model to another format, type or layout: the options, `plan` and `execute`.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/edits.h"
#include "weightcast/lora.h"
#include "weightcast/model.h"
#include "weightcast/open.h"
#include "weightcast/plan.h"
#include "weightcast/values.h"

namespace weightcast {

struct ConvertOptions {
  /// A type ("f16", "q4_k", "fp8_scaled") or a mix ("q4_k_m"), in any letter case. Empty keeps
  /// every value.
  std::string type{};
  /// In place of `type`: the most bytes that the output may have. Each tensor gets the type that
  /// makes the best use of them. 0 sets no limit.
  std::uint64_t size = 0;
  /// "best" searches harder for the codes of quantized types. Empty is "default".
  std::string effort{};
  /// An importance matrix in either of llama.cpp's formats, to weight that search.
  std::filesystem::path imatrix{};
  /// The first rule that matches a tensor overrides `type` for it.
  std::vector<Rule> rules{};
  std::optional<Clamp> clamp{};
  /// Merged in order, before anything else; see `merge`.
  std::vector<Lora> loras{};
  bool allow_unmatched = false;
  /// The program to write for: "comfyui", "sdcpp", "forge", "diffusers", "transformers" or
  /// "llamacpp". The target picks the layout and limits the types, and an output that it would not
  /// load is refused.
  std::string target{};
  /// "original", "diffusers", "transformers", "llamacpp" or "keep". Empty goes by the target, or
  /// else by the format.
  std::string layout{};
  /// A folder of the same kind of model, for the configs, tokenizers and scheduler.
  std::filesystem::path like{};
  /// Globs on tensor names: keep what matches any `include` (or all, if none) and no `exclude`.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// Applied in order, after `include`, `exclude` and `layout`, and before `rules`.
  std::vector<Rename> renames{};
  /// Metadata to add or replace. Text given for a key that holds a number becomes that kind of
  /// number.
  Metadata set{};
  LinearOverrides overrides{};
  /// Split the weights into files of at most this many bytes of tensors each; 0 keeps one file.
  std::uint64_t shard_size = 0;
  /// The output format; empty goes by the output's extension.
  std::string format{};
  /// A new file name for the only graph of an output folder; empty keeps its name.
  std::string graph_name{};
  /// Replace an existing output.
  bool force = false;
  /// Globs on the keys of metadata to leave out. `set` comes after it.
  std::vector<std::string> unset{};
};

struct Summary {
  double seconds = 0;
  /// Measured by decoding what was written; one entry for each of the plan's tensors.
  std::vector<Loss> losses;
  /// The sum over the tensors that were recoded.
  Loss total;
  /// The share of the LoRAs' change that is left after rounding, measured on a sample.
  std::optional<double> survived;
};

/// Decides each tensor's type and place, and refuses whatever the headers show cannot work. It
/// writes nothing. It reads only the weights that fall back to F16, to see that they fit, and
/// samples for `size` and for casts to FP8. An `output` that ends in a separator is a folder.
Plan plan(const Model& model, const std::filesystem::path& output,
          const ConvertOptions& options = {}, const Context& context = {});

/// Carries a plan out on all threads, in a few MiB for each. The output appears whole or not at
/// all.
Summary execute(const Plan& plan, const Context& context = {});

/// Carries out several plans of one model, and reads each weight that they share once. Their files
/// must lie in one folder, and appear all together or not at all.
std::vector<Summary> execute(std::span<const Plan> plans, const Context& context = {});

/// `plan` and `execute` in one call.
Summary convert(const Model& model, const std::filesystem::path& output,
                const ConvertOptions& options = {}, const Context& context = {});

/// The documents that `convert --dry-run --json` and `convert --json` print.
std::string to_json(const Plan& plan);
std::string to_json(const Plan& plan, const Summary& summary);

}  // namespace weightcast
