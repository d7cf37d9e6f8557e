#include "diffusion/text.h"

#include <algorithm>

#include "core/text/text.h"
#include "diffusion/embeddings.h"
#include "runtime/ports.h"

namespace weightcast::diffusion {
namespace {

/// SDXL takes the states before the last layer.
std::string next_to_last_states(const Stage& encoder) {
  const auto name = [](std::size_t layer) { return fmt::format("hidden_states.{}", layer); };
  const auto has = [&](std::size_t layer) {
    return runtime::find_port(encoder.graph().outputs, name(layer)) != nullptr;
  };
  std::size_t last = 0;
  while (has(last + 1)) ++last;
  last = encoder.config().count("num_hidden_layers", last);
  if (last > 0 && has(last - 1)) return name(last - 1);
  fail<UnsupportedError>("{}: SDXL needs the outputs hidden_states.N, and it has:{}",
                         path_label(encoder.graph().path),
                         runtime::port_lines(encoder.graph().outputs));
}

/// OpenVINO would give zeros for a token beyond the table, and say nothing.
void require_in_table(const TokenIds& ids, const Model& pipeline, const std::string& encoder) {
  const auto highest = static_cast<std::uint64_t>(std::ranges::max(ids));
  const NamedTensor* table = find_token_table(pipeline, encoder);
  if (table == nullptr || highest < table->tensor.shape().front()) return;
  fail<FormatError>(
      "the tokenizer gave the id {}, and the {} has only {}; they are of different models", highest,
      encoder, counted(table->tensor.shape().front(), "token"));
}

}  // namespace

TextEncoders::TextEncoders(const Model& pipeline, bool is_xl, const PipelineOptions& options)
    : pipeline_(pipeline) {
  for (const std::string suffix : {"", "_2"}) {
    Stage part(pipeline, "text_encoder" + suffix, options);
    std::vector<std::string> outputs{is_xl ? next_to_last_states(part) : "last_hidden_state"};
    if (!suffix.empty()) outputs.emplace_back("text_embeds");
    encoders.push_back({Tokenizer(pipeline, "tokenizer" + suffix), std::move(part), outputs});
    if (!is_xl) break;
  }
}

Conditioning TextEncoders::encode(const std::vector<std::string>& prompts, const Context& context) {
  Conditioning result;
  std::vector<std::size_t> dropped(prompts.size());
  for (auto& [tokenizer, part, outputs] : encoders) {
    const std::size_t length = tokenizer.length();
    Batch ids{{prompts.size(), length}, Floats(prompts.size() * length)};
    for (std::size_t i = 0; i < prompts.size(); ++i) {
      const Tokenized tokens = tokenizer.encode(prompts[i]);
      require_in_table(tokens.ids, pipeline_, part.name());
      // Floats hold every id below 16 million.
      std::ranges::transform(tokens.ids, &ids.values[i * length],
                             [](std::int64_t id) { return static_cast<float>(id); });
      if (tokens.dropped == 0 || std::exchange(dropped[i], tokens.dropped) > 0) continue;
      context.warn(fmt::format("the prompt {} is cut: {} fit, and it has {} more",
                               quote(prompts[i]), counted(length - 2, "token"), tokens.dropped));
    }
    Feed feed{{"input_ids", ids}};
    // diffusers lets the encoder attend to the padding.
    if (part.input("attention_mask") != nullptr) {
      feed["attention_mask"] = {ids.shape, Floats(1, ids.values.size())};
    }
    const std::vector<Batch> encoded = part.run_rows(feed, outputs, context);
    result.states = result.states.shape.empty() ? encoded[0] : result.states.beside(encoded[0]);
    if (encoded.size() > 1) result.pooled = encoded[1];
  }
  return result;
}

}  // namespace weightcast::diffusion
