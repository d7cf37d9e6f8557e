// `weightcast generate`: makes pictures with an exported pipeline, and saves them as PNG files.

#include "weightcast/generate.h"

#include <chrono>

#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/session_options.h"
#include "cli/table.h"
#include "commands/choices.h"
#include "commands/option_table.h"
#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "io/input.h"
#include "io/output/output.h"

namespace weightcast::cli {
namespace {
namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

struct Outcome {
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

class Generate final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("PIPELINE", "An exported pipeline's folder, or hf://owner/name[@rev]", path_);
    parser.repeated("--prompt TEXT", "What to show; repeat it for more pictures", request_.prompts);
    parser.repeated("--negative-prompt TEXT", "What not to show: one for all prompts, or one each",
                    request_.negative_prompts);
    parser.option("--output FILE.png", "Several pictures become FILE-1.png, FILE-2.png, ...",
                  output_);
    whole(parser, "--images N", "Pictures for each prompt", request_.images_per_prompt);
    parser.text("--size WxH", "In pixels, such as 768x512 (default: the pipeline's)", {},
                [this](const std::string& text) { take_size(text); });
    whole(parser, "--steps N", "Denoising steps (default: 50, or 4 with lcm)", request_.steps);
    parser.number("--guidance X", "How closely to follow the prompt; 1 turns it off",
                  [this](double guidance) { request_.guidance = guidance; });
    whole(parser, "--seed N", "The same picture as torch's CPU generator gives", request_.seed);
    parser.option("--scheduler NAME", "In place of its own", choices::schedulers(),
                  request_.scheduler);
    parser.repeated("--embedding FILE[:TOKEN]",
                    "Add a textual inversion, under its own token or this one", embeddings_);
    parser.flag("--static", "Compile for exactly these shapes, which can be faster",
                options_.is_static);
    parser.flag("--no-safety-checker", "Do not run the export's safety checker", unchecked_);
    parser.flag("--force", "Replace existing pictures", force_);
    parser.examples({"generate sd-onnx/ --prompt 'a lighthouse at dusk' --output out.png --seed 7",
                     "generate sdxl-ov/ --prompt 'a fox' --output fox.png --weights tuned.gguf"});
    describe_common(parser);
    describe_session(parser, options_.session);
    opener_.describe(parser);
  }

  ExitStatus run(Console& console) override {
    const Clock::time_point start = Clock::now();
    const Context context = context_for(console);
    Outcome outcome{checked_files()};
    options_.safety_checker = !unchecked_;
    options_.hub = opener_.hub();
    auto record = opener_.settings();
    for (const std::string& text : embeddings_) {
      const Embedding& added = options_.embeddings.emplace_back(open_embedding(text, context));
      console.note(fmt::format("{} is called up by {}", printable(text), quote(added.token)));
      record.emplace_back(fmt::format("Embedding {}", options_.embeddings.size()),
                          name_for_the_record(text));
    }
    record.emplace_back("Version", fmt::format("weightcast {}", version()));
    Pipeline pipeline(opener_.open(path_, "", console, context), options_, context);

    Clock::time_point first_step;
    Clock::time_point last_step;
    request_.on_step = [&](std::size_t steps, std::size_t total) {
      const Clock::time_point now = Clock::now();
      if (steps == 0) first_step = now;
      if (steps > 0) outcome.step_seconds.push_back(seconds_between(last_step, now));
      last_step = now;
      if (context.on_progress) console.show_steps(steps, total, seconds_between(first_step, now));
    };
    outcome.pictures = pipeline.generate(request_, context);
    context.throw_if_cancelled();
    for (std::size_t i = 0; i < outcome.files.size(); ++i) {
      Picture& picture = outcome.pictures[i];
      picture.settings.emplace_back("Model", name_for_the_record(path_));
      picture.settings.insert(picture.settings.end(), record.begin(), record.end());
      save_png(picture, outcome.files[i], force_);
    }
    outcome.seconds = seconds_between(start, Clock::now());
    if (json_ || !quiet_) {
      console.print(json_ ? outcome.json(pipeline) + "\n" : outcome.text(pipeline));
    }
    return done;
  }

 private:
  template <typename Number>
  static void whole(Parser& parser, const OptionName& name, const std::string& help,
                    Number& value) {
    parser.whole_number(name, help, [&value](std::uint64_t number) { value = number; });
  }

  void take_size(const std::string& text) {
    const Shape sides = parse_shape("--size", text);
    if (sides.empty() || sides.size() > 2) {
      fail<UsageError>("expected --size WxH, not {}", quote(text));
    }
    request_.width = sides.front();
    request_.height = sides.back();
  }

  /// Opens FILE[:TOKEN]. A path or an address may have colons of its own, so only a colon after the
  /// last slash starts a token, and only if no file has the whole name.
  Embedding open_embedding(const std::string& text, const Context& context) const {
    const std::size_t colon = text.find(':', text.rfind('/') + 1);
    const bool has_token = colon != std::string::npos && !io::exists(path_from_text(text));
    const fs::path path = path_from_text(has_token ? text.substr(0, colon) : text);
    std::optional<Embedding> embedding =
        read_embedding(open(path, opener_.for_other_files(), context));
    if (!embedding) fail<UsageError>("{} is not a textual-inversion embedding", path_label(path));
    if (has_token) embedding->token = text.substr(colon + 1);
    return *embedding;
  }

  /// The pictures' paths, which are checked before any work because a picture can take minutes.
  std::vector<fs::path> checked_files() const {
    const fs::path path = path_from_text(output_);
    if (lowercase(path_text(path.extension())) != ".png") {
      fail<UsageError>("name the picture with --output, as FILE.png");
    }
    const std::size_t count = request_.pictures();
    std::vector<fs::path> files;
    io::Destination destination{.replace = force_};
    for (std::size_t i = 1; i <= count; ++i) {
      const std::string numbered =
          fmt::format("{}-{}{}", path_text(path.stem()), i, path_text(path.extension()));
      files.push_back(count == 1 ? path : path.parent_path() / path_from_text(numbered));
      destination.files.push_back({files.back(), 0});
    }
    io::check(destination);
    return files;
  }

  std::string path_;
  std::string output_;
  std::vector<std::string> embeddings_;
  GenerateOptions request_;
  PipelineOptions options_;
  GraphOpener opener_;
  bool unchecked_ = false;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace weightcast::cli
