// `weightcast generate`: makes pictures with an exported pipeline, and saves them as PNG files.

#include <chrono>

#include "commands/graph_inputs.h"
#include "commands/option_table.h"
#include "commands/reports/run_report.h"
#include "commands/reports/text.h"
#include "commands/source.h"
#include "commands/verb_table.h"
#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "io/output/output.h"
#include "weightcast/weightcast.h"

namespace weightcast::commands {
namespace {
namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

struct Generated {
  std::vector<fs::path> files;
  std::vector<Picture> pictures{};
  std::vector<double> step_seconds{};
  double seconds = 0;

  std::string text(const Pipeline& pipeline) const {
    Table table("<<");
    for (const fs::path& file : files) table.add({"wrote", path_label(file)});
    for (const auto& [key, value] : pictures.front().settings) {
      if (key == "Seed" || key == "Sampler" || key == "Size") table.add({lowercase(key), value});
    }
    table.add({"runtime", runtime_text(pipeline.properties().at("unet"))});
    double denoising = 0;
    for (const double each : step_seconds) denoising += each;
    table.add(
        {"time", fmt::format("{}, of which {} for {}", duration_text(seconds),
                             duration_text(denoising), counted(step_seconds.size(), "step"))});
    return table.text();
  }

  std::string json(const Pipeline& pipeline) const {
    Json document{{"seconds", seconds}, {"step_seconds", step_seconds}};
    for (std::size_t i = 0; i < files.size(); ++i) {
      const Picture& picture = pictures[i];
      document["pictures"].push_back(
          {{"file", path_text(files[i])},
           {"prompt", picture.prompt},
           {"negative_prompt", picture.negative_prompt},
           {"token_ids", pipeline.tokenize(picture.prompt)},
           {"flagged", picture.is_flagged},
           {"settings", std::map(picture.settings.begin(), picture.settings.end())}});
    }
    for (const auto& [name, part] : pipeline.properties()) {
      document["parts"][name] = {{"runtime", part.runtime},
                                 {"version", part.version},
                                 {"device", part.device},
                                 {"precision", part.precision}};
    }
    return dump_json(document, 2);
  }
};

struct GenerateRequest final : Request {
  fs::path source;
  fs::path output;
  GenerateOptions options;
  PipelineInputs inputs;
  bool force = false;

  void describe(Fields& fields) override {
    fields.option({"source", "PIPELINE"}, "An exported pipeline's folder, or hf://owner/name[@rev]",
                  source);
    describe_pictures(fields, options);
    fields.option("--output FILE.png", "Several pictures become FILE-1.png, FILE-2.png, ...",
                  output);
    fields.option("--force", "Replace existing pictures", force);
    fields.examples = {
        "generate sd-onnx/ --prompt 'a lighthouse at dusk' --output out.png --seed 7",
        "generate sdxl-ov/ --prompt 'a fox' --output fox.png --weights tuned.gguf"};
    inputs.describe(fields);
  }

  Outcome run(const Job& job) override {
    const Clock::time_point start = Clock::now();
    Generated result{checked_files(job)};
    Pipeline pipeline = inputs.open(source, job);

    Clock::time_point first_step;
    Clock::time_point last_step;
    options.on_step = [&](std::size_t steps, std::size_t total) {
      const Clock::time_point now = Clock::now();
      if (steps == 0) first_step = now;
      if (steps > 0) result.step_seconds.push_back(seconds_between(last_step, now));
      last_step = now;
      if (job.on_step) {
        job.on_step(steps, total, seconds_between(first_step, now));
      } else if (job.on_progress) {
        job.on_progress({"denoising", steps, total});
      }
    };
    result.pictures = pipeline.generate(options, job);
    job.throw_if_cancelled();
    for (std::size_t i = 0; i < result.files.size(); ++i) {
      record_inputs(result.pictures[i]);
      save_png(result.pictures[i], result.files[i], force);
    }
    result.seconds = seconds_between(start, Clock::now());
    return {
        .report = job.wants_json ? result.json(pipeline) : job.unless_quiet(result.text(pipeline)),
        .has_delivered = true};
  }

  /// Adds the names of the files that a picture was made with to its settings.
  void record_inputs(Picture& picture) const {
    const auto record = [&](const std::string& key, const fs::path& path) {
      if (!path.empty()) picture.settings.emplace_back(key, name_for_the_record(path));
    };
    const auto record_each = [&](std::string_view key, const std::vector<Given>& entries) {
      for (std::size_t i = 0; i < entries.size(); ++i) {
        record(fmt::format("{} {}", key, i + 1), path_from_text(entries[i].text));
      }
    };
    record("Model", source);
    record("Weights", inputs.graphs.weights.checkpoint.path);
    record_each("LoRA", inputs.graphs.loras.entries);
    record_each("Embedding", inputs.embeddings);
    picture.settings.emplace_back("Version", fmt::format("weightcast {}", version()));
  }

  /// The pictures' paths, which are checked before any work because a picture can take minutes.
  std::vector<fs::path> checked_files(const Job& job) const {
    if (lowercase(path_text(output.extension())) != ".png") {
      job.refuse("name the picture with --output, as FILE.png");
    }
    const std::size_t count = options.pictures();
    std::vector<fs::path> files;
    io::Destination destination{.replace = force};
    for (std::size_t i = 1; i <= count; ++i) {
      const std::string numbered =
          fmt::format("{}-{}{}", path_text(output.stem()), i, path_text(output.extension()));
      files.push_back(count == 1 ? output : output.parent_path() / path_from_text(numbered));
      destination.files.push_back({files.back(), 0});
    }
    io::check(destination);
    return files;
  }
};

}  // namespace

std::unique_ptr<Request> generate_request() { return std::make_unique<GenerateRequest>(); }

}  // namespace weightcast::commands
