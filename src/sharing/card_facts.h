#pragma once

// The facts that a model card is made from, and the functions that gather them and write the card.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/card.h"

namespace weightcast {

inline constexpr std::string_view card_name = "README.md";

/// One weight file, or one set of shards.
struct CardFile {
  std::string name;
  std::string type{};
  std::uint64_t bytes = 0;
  /// Known for the files of a release.
  std::optional<double> relative_error{};
  bool has_quantized_source = false;
  /// The titles of the programs that are known to load it.
  std::vector<std::string> programs{};
  /// Its folder under ComfyUI's `models`; empty if ComfyUI is not known to load it.
  std::string comfyui_folder{};
  /// Says which version of ComfyUI it needs, if that matters.
  std::string comfyui_version{};
  bool is_gguf = false;
};

/// What a model's files say about it. A field is empty where they say nothing.
struct CardFacts {
  std::string title;
  /// The model's own id on the Hub, where that is known.
  std::string repository;
  /// A weight file of each model in the folder; none for a pipeline.
  std::vector<CardFile> files;
  std::uint64_t parameters = 0;

  bool is_lora = false;
  bool is_pipeline = false;
  /// The stored types that make it a quantized model, the commonest first.
  std::vector<std::string> quantized_types;

  /// The library that loads it, and the class to ask for.
  std::string library;
  std::string class_name;
  /// Words that name its architecture, from wherever they are found.
  std::string architecture;

  std::string base_model;
  std::string prompt;
  std::string license;
  /// Asks the Hub for another model's licence. Null if the Hub cannot be asked.
  std::function<std::string(const std::string& model)> license_of;
};

/// Reads the headers of a file, of a model's folder, or of each model that lies in a folder and is
/// not `left_out`.
CardFacts facts_about(const std::filesystem::path& path, const Context& context,
                      const std::vector<std::string>& left_out = {});

/// The text of the card, as an update of the existing `readme`, which may be empty.
std::string card_text(CardFacts facts, const CardOptions& options, std::string_view readme,
                      Notes& notes, const Context& context);

/// The Markdown under the front matter.
std::string card_body(const CardFacts& facts, std::string_view task);

}  // namespace weightcast
