#pragma once

// Rewrites one model of a file or pipeline into a naming, with its config and tokenizer.

#include <string>
#include <vector>

#include "families/parts.h"
#include "families/side_files.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Takes one part out of a model and puts it in either of its family's namings, with the config
/// and the metadata that go with that naming. Throws if a weight has no name there.
class Rewriter {
 public:
  /// `like` is a folder of the same kind of model, whose configs and tokenizers are taken.
  const Model& model;
  const std::vector<Part>& parts;
  const SideFiles& like;
  Notes& notes;
  /// Whether the result goes into a folder, and so needs a config.json and a tokenizer's files.
  bool for_folder = false;
  bool without_decoder = false;
  /// Whether a program was named, which would refuse the names that the model has.
  bool is_for_a_program = false;

  Model in_naming(const Part& part, Side side) const;

 private:
  Model unchanged_relative(const Part& part, Side side) const;
  /// The options that write the part without renaming it.
  std::string how_to_keep_names(const Part& part) const;
  Model taken(const Part& part) const;
  Model translated(const Model& source, const Part& part, const Json& known, Side to) const;
  Model for_original(const Part& part) const;
  Model for_hub(const Part& part) const;
  Model for_llamacpp(const Part& part) const;
  void fit_to_slot(Model& result, const Part& part) const;
  void add_tokenizer_files(Model& result, const Part& part) const;

  /// The folder within `like` that is meant for the part; null if there is none.
  std::optional<std::string> folder_like(const Part& part) const;
  Json known(const Part& part) const;
  SideFiles tokenizer_like(const Part& part) const;
};

/// "tokenizer_2" for "text_encoder_2"; empty for what is no text encoder.
std::string tokenizer_of(std::string_view component);

}  // namespace weightcast
