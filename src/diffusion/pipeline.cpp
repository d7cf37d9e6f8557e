// The public `Pipeline`: fills in a request's defaults, then runs the text encoders, the denoiser,
// the decoder and the safety checker.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "core/text/text.h"
#include "diffusion/decoder.h"
#include "diffusion/denoiser.h"
#include "diffusion/embeddings.h"
#include "diffusion/safety/checker.h"

namespace weightcast {
namespace {

using namespace diffusion;

constexpr std::size_t longest_side = 1 << 14;
constexpr std::size_t most_pictures = 1 << 12;

/// diffusers' default guidance, by the ending of the pipeline's class name. Only the ending is
/// compared, since exporters put ORT, OV or Onnx in front.
constexpr auto usual_guidance = std::to_array<std::pair<std::string_view, double>>(
    {{"XLPipeline", 5.0}, {"LatentConsistencyModelPipeline", 8.5}});

}  // namespace

std::size_t GenerateOptions::pictures() const {
  if (prompts.empty()) fail<UsageError>("there is no prompt; give one with --prompt");
  if (images_per_prompt < 1 || images_per_prompt > most_pictures / prompts.size()) {
    fail<UsageError>("ask for 1 to {} pictures at a time", most_pictures);
  }
  return prompts.size() * images_per_prompt;
}

struct Pipeline::Parts {
  Parts(Model model, const PipelineOptions& options, const Context& context)
      : graphs(std::move(model)),
        index(graphs, "model_index.json"),
        denoiser(graphs, options),
        text(graphs, denoiser.is_xl(), options),
        decoder(graphs, options),
        checker(options.safety_checker ? SafetyChecker::of(graphs, options, context) : nullptr) {
    for (const NewToken& token : grow_tables(graphs, options.embeddings, context)) {
      for (TextEncoders::Encoder& encoder : text.encoders) {
        if (encoder.part.name() == token.encoder) encoder.tokenizer.add(token.word, token.ids);
      }
    }
  }

  bool is_a(std::string_view ending) const {
    return index.get<std::string>("_class_name", "").ends_with(ending);
  }

  Config scheduler_config() const {
    Config config(graphs, "scheduler/scheduler_config.json");
    if (!config.exists()) fail<FormatError>("{} is missing", config.label());
    // diffusers corrects these two, which the configs of early models have wrong.
    if (is_a("StableDiffusionPipeline")) {
      config.values.update({{"steps_offset", 1}, {"clip_sample", false}});
    }
    return config;
  }

  /// Axis 2 is the height, and 3 the width.
  std::size_t side(std::optional<std::size_t> wanted, std::size_t axis) const {
    const std::string_view name = axis == 2 ? "height" : "width";
    const std::optional<std::size_t> fixed = denoiser.part.fixed("sample", axis);
    Config config = denoiser.part.config();
    if (const Json sizes = config["sample_size"]; sizes.is_array() && sizes.size() == 2) {
      config.values["sample_size"] = sizes[axis - 2];
    }
    const std::size_t scale = decoder.scale();
    const std::size_t pixels =
        wanted.value_or(scale * fixed.value_or(config.count("sample_size", 64)));
    if (pixels == 0 || pixels > longest_side || pixels % scale != 0) {
      fail<UsageError>("the {} must be a multiple of {} up to {}, not {}", name, scale,
                       longest_side, pixels);
    }
    if (fixed && pixels != *fixed * scale) {
      fail<UsageError>(
          "the unet was exported for a {} of {}, not {}. Leave the size out; or export it with "
          "dynamic shapes, and pass --static",
          name, *fixed * scale, pixels);
    }
    return pixels;
  }

  Request request_for(const GenerateOptions& options) const {
    Request request{
        .prompts = options.prompts.size(),
        .images_per_prompt = options.images_per_prompt,
        .width = side(options.width, 3),
        .height = side(options.height, 2),
        .guidance = 7.5,
        .seed = options.seed.value_or(std::random_device{}()),
        .schedule = make_scheduler(scheduler_config(), options.scheduler, options.steps)};
    const std::size_t negatives = options.negative_prompts.size();
    if (negatives > 1 && negatives != request.prompts) {
      fail<UsageError>("there are {} for {}; give one for all, or one for each",
                       counted(negatives, "negative prompt"), counted(request.prompts, "prompt"));
    }
    for (const auto& [ending, guidance] : usual_guidance) {
      if (is_a(ending)) request.guidance = guidance;
    }
    request.guidance = options.guidance.value_or(request.guidance);
    if (!std::isfinite(request.guidance)) fail<UsageError>("the guidance must be a number");
    request.is_guided = request.guidance > 1 && !denoiser.takes_guidance();
    request.latent_shape = {options.pictures(), denoiser.part.config().count("out_channels", 4),
                            request.height / decoder.scale(), request.width / decoder.scale()};
    denoiser.require_fit(request);
    return request;
  }

  /// A row for each of the request's rows. Each distinct text is encoded once.
  Conditioning conditioning(const Request& request, const std::vector<Picture>& pictures,
                            bool has_negatives, const Context& context) {
    const bool negative_is_zero =
        !has_negatives && denoiser.is_xl() && index.get("force_zeros_for_empty_prompt", true);
    std::vector<std::string> texts;
    std::vector<std::size_t> rows;
    const auto add_row = [&](const std::string& prompt) {
      rows.push_back(static_cast<std::size_t>(std::ranges::find(texts, prompt) - texts.begin()));
      if (rows.back() == texts.size()) texts.push_back(prompt);
    };
    if (request.is_guided) {
      for (const Picture& each : pictures) {
        add_row(negative_is_zero ? each.prompt : each.negative_prompt);
      }
    }
    for (const Picture& each : pictures) add_row(each.prompt);

    Conditioning result = text.encode(texts, context);
    const auto spread = [&](Batch& batch) {
      batch = batch.picked(rows);
      if (request.is_guided && negative_is_zero) {
        batch.values[std::slice(0, batch.values.size() / 2, 1)] = 0;
      }
    };
    spread(result.states);
    if (result.pooled) spread(*result.pooled);
    return result;
  }

  /// Makes the pictures, still without pixels. Their settings have the names of AUTOMATIC1111's web
  /// UI, which other programs read.
  std::vector<Picture> described(const Request& request, const GenerateOptions& options) const {
    std::vector<Picture> pictures(request.pictures());
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      const std::size_t prompt = i / request.images_per_prompt;
      const std::vector<std::string>& negatives = options.negative_prompts;
      Picture& picture = pictures[i] = {request.width, request.height};
      picture.prompt = options.prompts[prompt];
      if (request.is_guided && !negatives.empty()) {
        picture.negative_prompt = negatives[negatives.size() > 1 ? prompt : 0];
      }
      picture.settings = {{"Steps", std::to_string(request.schedule.steps)},
                          {"Sampler", request.schedule.name},
                          {"CFG scale", fmt::to_string(request.guidance)},
                          {"Seed", std::to_string(request.seed)},
                          {"RNG", "CPU"},
                          {"Size", fmt::format("{}x{}", request.width, request.height)}};
      if (pictures.size() == 1) continue;
      picture.settings.emplace_back("Batch size", std::to_string(pictures.size()));
      picture.settings.emplace_back("Batch pos", std::to_string(i));
    }
    return pictures;
  }

  /// The stages point at this model, and read its weights only when they are compiled.
  Model graphs;
  Config index;
  Denoiser denoiser;
  TextEncoders text;
  Decoder decoder;
  std::unique_ptr<SafetyChecker> checker;
};

Pipeline::Pipeline(const Model& graphs, const PipelineOptions& options, const Context& context)
    : parts_(std::make_unique<Parts>(graphs, options, context)) {
  if (options.session.shapes.empty()) return;
  fail<UsageError>("a pipeline's parts have different inputs; set is_static, and no shapes");
}

Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

std::vector<Picture> Pipeline::generate(const GenerateOptions& options, const Context& context) {
  const Request request = parts_->request_for(options);
  const bool has_negatives = !options.negative_prompts.empty();
  if (has_negatives && !request.is_guided) {
    context.warn(fmt::format("the negative prompt has no effect {}",
                             parts_->denoiser.takes_guidance() ? "on a latent-consistency model"
                                                               : "unless the guidance is above 1"));
  }
  std::vector<Picture> pictures = parts_->described(request, options);
  const Conditioning text = parts_->conditioning(request, pictures, has_negatives, context);
  std::vector<Picture> decoded = parts_->decoder.decode(
      parts_->denoiser.denoise(request, text, options.on_step, context), context);
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    pictures[i].pixels = std::move(decoded[i].pixels);
    if (!parts_->checker || !parts_->checker->flags(pictures[i], context)) continue;
    pictures[i].is_flagged = true;
    std::ranges::fill(pictures[i].pixels, 0);
    context.warn(fmt::format(
        "the safety checker flagged picture {}, so it is black; try another prompt or seed",
        i + 1));
  }
  return pictures;
}

std::vector<TokenIds> Pipeline::tokenize(std::string_view prompt) const {
  std::vector<TokenIds> ids;
  for (const TextEncoders::Encoder& encoder : parts_->text.encoders) {
    ids.push_back(encoder.tokenizer.encode(prompt).ids);
  }
  return ids;
}

std::map<std::string, SessionProperties> Pipeline::properties() const {
  std::vector<const Stage*> all{&parts_->denoiser.part, &parts_->decoder.part};
  for (const TextEncoders::Encoder& encoder : parts_->text.encoders) all.push_back(&encoder.part);
  if (parts_->checker) all.push_back(&parts_->checker->part);
  std::map<std::string, SessionProperties> result;
  for (const Stage* part : all) {
    if (const auto properties = part->properties()) result[part->name()] = *properties;
  }
  return result;
}

}  // namespace weightcast
