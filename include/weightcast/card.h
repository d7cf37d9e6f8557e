#pragma once

// Making the model card, README.md, that the Hub shows for a model.

#include <filesystem>
#include <string>

#include "weightcast/context.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Facts that a model's files may lack. Each overrules the files and any existing card.
struct CardOptions {
  /// The Hub repository that the model was made from, as "owner/name".
  std::string base_model{};
  /// The instance prompt: the words that call up what the model was trained on.
  std::string prompt{};
  /// A licence as the Hub names it, such as "apache-2.0".
  std::string license{};
};

struct Card {
  std::filesystem::path path;
  std::string text;
  /// What is missing from the card, and what was left as it was.
  Notes notes;
};

/// The README.md for a model's folder, or for the folder that holds a file. An existing README.md
/// keeps its text, and gains front matter.
Card make_card(const std::filesystem::path& model, const CardOptions& options = {},
               const Context& context = {});

/// Puts the card at its path in one step.
void write(const Card& card);

/// The document that `card --json` prints.
std::string to_json(const Card& card);

}  // namespace weightcast
