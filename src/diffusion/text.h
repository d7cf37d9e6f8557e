#pragma once

// Turns prompts into the text states that guide the denoiser.

#include <optional>
#include <string>
#include <vector>

#include "diffusion/stage.h"
#include "diffusion/tokenizer.h"

namespace weightcast::diffusion {

/// What the denoiser is told of some prompts, a row for each.
struct Conditioning {
  Batch states;
  /// Only SDXL has this.
  std::optional<Batch> pooled{};
};

/// A pipeline's tokenizers and text encoders.
class TextEncoders {
 public:
  TextEncoders(const Model& pipeline, bool is_xl, const PipelineOptions& options);

  /// Warns of each prompt that is cut.
  Conditioning encode(const std::vector<std::string>& prompts, const Context& context);

  struct Encoder {
    Tokenizer tokenizer;
    Stage part;
    std::vector<std::string> outputs;
  };
  std::vector<Encoder> encoders;

 private:
  const Model& pipeline_;
};

}  // namespace weightcast::diffusion
