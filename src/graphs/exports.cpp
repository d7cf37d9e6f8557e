#include "graphs/exports.h"

#include <array>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "graphs/graph.h"

namespace weightcast::graphs {
namespace {

constexpr auto roles = std::to_array<std::pair<const char*, std::string_view>>({
    {"unet|transformer", "denoiser"},
    {R"(text_encoder(_\d)?)", "text encoder"},
    {"vae_encoder", "VAE encoder"},
    {"vae_decoder", "VAE decoder"},
    {"safety_checker", "safety checker"},
    {"encoder_model", "encoder"},
    {"decoder_model", "decoder"},
    {"decoder_with_past_model", "decoder with past"},
    {"decoder_model_merged", "decoder, with or without past"},
    {"text_embeddings_model|embed_tokens", "text embeddings"},
    {"language_model", "language model"},
    {R"(vision_\w+)", "vision encoder"},
    {"prompt_encoder_mask_decoder", "prompt encoder and mask decoder"},
    {"detokenizer", "detokenizer"},
    {"tokenizer", "tokenizer"},
});

}  // namespace

GraphName parse_graph_name(const std::filesystem::path& file) {
  static const Pattern parts(
      R"(^(?:openvino_)?(.+?)(?:[._-]((?:b?fp?16|fp32|u?int[48]|q(?:u?int)?[48]|bnb4|quantized|optimized|O\d)[\w.-]*))?$)");
  const std::string stem = path_text(file.stem());
  const auto groups = parts.groups_in(stem);
  return groups ? GraphName{std::string((*groups)[0]), std::string((*groups)[1])}
                : GraphName{stem, ""};
}

std::string_view role_of(std::string_view part) {
  for (const auto& [names, role] : roles) {
    if (Pattern(fmt::format("(^|/)({})$", names)).found_in(part)) return role;
  }
  return {};
}

bool is_tokenizer(std::string_view part) { return role_of(part).ends_with("tokenizer"); }

std::vector<std::string> parts_with_weights(const Origin& origin) {
  std::vector<std::string> parts;
  for (const auto& graph : origin.graphs) {
    if (!is_tokenizer(graph->info.part)) parts.push_back(printable(graph->info.part));
  }
  return parts;
}

}  // namespace weightcast::graphs
