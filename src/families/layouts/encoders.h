#pragma once

// What a text encoder needs beyond its family's two namings. transformers nests a language model
// inside a multimodal one, while ComfyUI wants it at the top, with its tokenizer among the tensors.

#include <string>
#include <vector>

#include "families/parts.h"
#include "families/side_files.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Applies the family's `respell` for a folder or a single file, if the model is one text model.
/// Returns whether a name changed, after which the model must be recognised again.
bool respell(Model& model, const std::vector<Part>& parts, bool for_folder, Notes& notes);

/// The tensor in which ComfyUI looks for the tokenizer of a single file, if the file is one text
/// model, or a checkpoint with one, that needs it and lacks it. Otherwise empty.
std::string missing_tokenizer_tensor(const Model& model, const std::vector<Part>& parts);

/// Adds that tensor, if the tokenizer is among the side files of `like` or of the model's source.
void add_tokenizer_tensor(Model& model, const std::vector<Part>& parts, const SideFiles& like,
                          const SideFiles& source);

}  // namespace weightcast
