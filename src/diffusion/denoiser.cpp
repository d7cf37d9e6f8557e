#include "diffusion/denoiser.h"

#include <algorithm>
#include <cmath>

#include "core/text/text.h"
#include "diffusion/timestep_type.h"
#include "runtime/failure.h"
#include "runtime/ports.h"

namespace weightcast::diffusion {
namespace {

Batch repeated(const Floats& row, std::size_t rows) {
  return Batch{{1, row.size()}, row}.picked(std::vector<std::size_t>(rows));
}

/// Sines, then cosines, of falling frequencies. The angles reach thousands, so they are rounded to
/// F32 wherever diffusers rounds them.
Floats guidance_embedding(double guidance, std::size_t width) {
  const std::size_t half = width / 2;
  const float weight = static_cast<float>(guidance - 1) * 1000;
  const float fall = std::log(10000.0F) / static_cast<float>(half - 1);
  Floats embedding(width);
  for (std::size_t i = 0; i < half; ++i) {
    const float angle = weight * std::exp(static_cast<float>(i) * -fall);
    embedding[i] = std::sin(angle);
    embedding[half + i] = std::cos(angle);
  }
  return embedding;
}

Stage unet_of(const Model& pipeline, const PipelineOptions& options) {
  if (Stage::is_in(pipeline, "unet")) return {pipeline, "unet", options};
  fail<UnsupportedError>(
      "{} has no unet graph; generate takes the folder of an exported SD 1, SD 2, SDXL or "
      "latent-consistency pipeline",
      path_label(pipeline.origin.path));
}

}  // namespace

Denoiser::Denoiser(const Model& pipeline, const PipelineOptions& options)
    : part(unet_of(pipeline, options)) {
  const Config config = part.config();
  const auto channels = part.fixed("sample", 1).value_or(config.count("in_channels", 4));
  const std::string place = path_label(part.graph().path);
  if (channels != config.count("out_channels", 4)) {
    fail<UnsupportedError>("{}: with {} input channels it edits pictures, which generate does not",
                           place, channels);
  }
  if (is_xl() && !Stage::is_in(pipeline, "text_encoder")) {
    fail<UnsupportedError>("{}: it is an SDXL refiner, which starts from a picture", place);
  }
  located(place, [&] {
    for (const char* name : {"sample", "timestep"}) runtime::input_index(part.graph(), name);
  });
}

void Denoiser::require_fit(const Request& request) const {
  const std::optional<std::size_t> rows = part.fixed("sample", 0);
  if (!rows || *rows == request.rows()) return;
  std::string ways = fmt::format("{} at a time", counted(*rows, "picture"));
  if (!takes_guidance()) {
    ways += " with --guidance 1";
    if (*rows % 2 == 0) {
      ways = fmt::format("{} with guidance, or {}", counted(*rows / 2, "picture"), ways);
    }
  }
  fail<UsageError>(
      "the unet was exported for a batch of {}, but {} x {}{} = {}. Ask for {}; or export it with "
      "dynamic shapes, and pass --static",
      *rows, counted(request.prompts, "prompt"), counted(request.images_per_prompt, "image"),
      request.is_guided ? " x 2 for guidance" : "", request.rows(), ways);
}

Feed Denoiser::constant_inputs(const Request& request, const Conditioning& text) const {
  Feed feed{{"encoder_hidden_states", text.states}};
  if (text.pooled) {
    const auto height = static_cast<float>(request.height);
    const auto width = static_cast<float>(request.width);
    feed["text_embeds"] = *text.pooled;
    // The original size, the corner of the crop, and the size wanted.
    feed["time_ids"] = repeated({height, width, 0, 0, height, width}, request.rows());
  }
  if (takes_guidance()) {
    const std::size_t width =
        part.fixed("timestep_cond", 1).value_or(part.config().count("time_cond_proj_dim", 256));
    feed["timestep_cond"] = repeated(guidance_embedding(request.guidance, width), request.rows());
  }
  return feed;
}

/// Exports take a scalar, one number, or one for each row.
Batch Denoiser::timestep_input(double timestep, std::size_t rows) const {
  const auto value = static_cast<float>(timestep);
  const Port& port = *part.input("timestep");
  if (port.shape && port.shape->empty()) return {{}, Floats(value, 1)};
  const std::size_t count = part.fixed("timestep", 0).value_or(rows);
  return {{count}, Floats(value, count)};
}

void Denoiser::allow_for_fractions(const ChosenScheduler& schedule, const Context& context) {
  const auto is_whole = [](double value) { return std::abs(value - std::round(value)) < 1e-6; };
  const auto rounds = [&] { return part.input("timestep")->type.starts_with('I'); };
  if (!rounds() || std::ranges::all_of(schedule.scheduler->timesteps, is_whole)) return;
  if (part.graph().format == "openvino") part.amend_with(make_timestep_a_float, context);
  if (!rounds()) return;
  context.warn(fmt::format(
      "the unet takes whole timesteps, so those of {} are rounded, and the picture will differ a "
      "little from diffusers'",
      schedule.name));
}

/// Runs `work`, and blames a runtime's failure on the picture's size if that is the likely cause:
/// each level of the UNet halves the latents, and most exports cannot handle an odd side there.
void Denoiser::explaining_size(const Request& request, const std::function<void()>& work) const
    try {
  work();
} catch (const runtime::Failure& failure) {
  const Shape& latents = request.latent_shape;
  const std::size_t levels = part.config().get("block_out_channels", std::vector<int>(4)).size();
  const std::size_t multiple = std::size_t{1} << (std::clamp<std::size_t>(levels, 1, 16) - 1);
  if (latents[2] % multiple == 0 && latents[3] % multiple == 0) throw;
  fail<UsageError>("the unet cannot take {}x{}; try sides that are multiples of {}. {}",
                   request.width, request.height, multiple * request.width / latents[3],
                   failure.what());
}

Batch Denoiser::predict(const Request& request, const Feed& feed, const Context& context) {
  Batch predicted;
  explaining_size(request, [&] {
    predicted = std::move(part.run(feed, {part.graph().outputs.at(0).name}, context).front());
  });
  if (predicted.shape == feed.at("sample").shape) return predicted;
  fail<FormatError>("the unet gave {} for a sample of {}", shape_text(predicted.shape),
                    shape_text(feed.at("sample").shape));
}

Batch Denoiser::denoise(const Request& request, const Conditioning& text,
                        const std::function<void(std::size_t, std::size_t)>& on_step,
                        const Context& context) {
  Scheduler& scheduler = *request.schedule.scheduler;
  const std::vector<double>& timesteps = scheduler.timesteps;
  allow_for_fractions(request.schedule, context);

  Noise noise(request.seed);
  const Shape& shape = request.latent_shape;
  Batch latents{shape, noise.draw(shape[0] * shape[1] * shape[2] * shape[3])};
  latents.values *= scheduler.first_scale();
  Feed feed = constant_inputs(request, text);
  const std::size_t size = latents.values.size();

  for (std::size_t step = 0; step < timesteps.size(); ++step) {
    const Batch scaled{shape, latents.values * scheduler.input_scale(step)};
    feed["sample"] = request.is_guided ? Batch::joined({scaled, scaled}) : scaled;
    feed["timestep"] = timestep_input(timesteps[step], request.rows());
    if (step == 0) {
      explaining_size(request, [&] { part.prepare(feed, context); });
      if (on_step) on_step(0, timesteps.size());
    }
    Batch predicted = located(fmt::format("step {} of {}", step + 1, timesteps.size()),
                              [&] { return predict(request, feed, context); });
    if (request.is_guided) {
      const Floats negative = predicted.values[std::slice(0, size, 1)];
      const Floats positive = predicted.values[std::slice(size, size, 1)];
      predicted.values =
          Floats(negative + static_cast<float>(request.guidance) * (positive - negative));
    }
    scheduler.advance(step, predicted.values, latents.values, noise);
    if (!std::ranges::all_of(latents.values, [](float value) { return std::isfinite(value); })) {
      fail<ValueError>("step {} of {}: the scheduler {} gave NaN or infinity; check its config",
                       step + 1, timesteps.size(), request.schedule.name);
    }
    if (on_step) on_step(step + 1, timesteps.size());
  }
  return latents;
}

}  // namespace weightcast::diffusion
