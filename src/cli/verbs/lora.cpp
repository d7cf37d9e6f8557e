// `weightcast lora convert`, `combine`, `resize` and `extract`.

#include <algorithm>

#include "cli/commands.h"
#include "cli/lora_options.h"
#include "cli/reading.h"
#include "commands/option_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

constexpr const char* lora_help = "A LoRA: a file, a PEFT folder, or hf://owner/name[@rev][/path]";
constexpr const char* output_help =
    "A file, or a folder for PEFT; without it, one beside the input";

std::string report_text(const LoraReport& report) {
  Table table("<<");
  table.add(
      {"wrote", fmt::format("{}: {}, {}, {}", path_label(report.output), report.dialect,
                            counted(report.modules.size(), "module"), size_text(report.bytes))});
  if (!report.family.empty()) table.add({"family", report.family});
  std::vector<std::uint64_t> ranks;
  for (const WrittenModule& module : report.modules) {
    if (module.rank > 0) ranks.push_back(module.rank);
  }
  if (!ranks.empty()) {
    const auto [least, most] = std::ranges::minmax(ranks);
    table.add(
        {"rank", least == most ? fmt::to_string(most) : fmt::format("{} to {}", least, most)});
  }
  add_skipped(report.skipped, table);
  if (report.relative_error > 0) {
    const auto worst = std::ranges::max_element(report.modules, {}, &WrittenModule::relative_error);
    table.add({"error",
               fmt::format("{} of the change; worst {} in {}", percent_text(report.relative_error),
                           percent_text(worst->relative_error), worst->name)});
  } else {
    table.add({"error", "none: what is written keeps its change to every weight"});
  }
  if (report.rounding_error > 0) {
    table.add({"rounding", percent_text(report.rounding_error) + " RMS in the factors"});
  }
  return table.text();
}

/// What the four commands share.
class LoraCommand : public Command {
 public:
  ExitStatus run(Console& console) final {
    const Context context = context_for(console);
    if (!base_.empty()) {
      options_.base = open(path_from_text(base_), for_another_file(reading_), context);
    }
    const LoraReport report = carry_out(context);
    for (const std::string& note : report.notes) console.note(note);
    if (json_) {
      console.print_line(to_json(report));
    } else if (!quiet_) {
      console.print(report_text(report));
    }
    return done;
  }

 protected:
  virtual LoraReport carry_out(const Context& context) = 0;

  void describe_facts(Parser& parser) {
    parser.option("--base MODEL", "The model that it is for, to settle what no pattern covers",
                  base_);
    describe_lora_facts(parser, loras_);
  }

  void describe_output(Parser& parser, const std::vector<std::string>& examples) {
    describe_lora_output(parser, options_);
    parser.examples(examples);
    describe_common(parser);
  }

  void describe_input(Parser& parser) {
    describe_paddle_layout(parser, reading_);
    describe_downloading(parser, reading_.hub);
  }

  /// Opens IN, and puts what was stated about it in the options.
  Model open_input(const Context& context) {
    if (loras_.alphas.size() > 1) fail<UsageError>("there is one LoRA, so give one --lora-alpha");
    if (!loras_.alphas.empty()) options_.alpha = loras_.alphas.front();
    options_.altered_base = loras_.altered_base;
    return open_lora(path_from_text(input_), reading_, context);
  }

  LoraArguments loras_;
  std::string input_;
  std::string output_;
  std::string base_;
  LoraOptions options_;
  RankLimit limit_;
  OpenOptions reading_;
};

class ChangeDialect final : public LoraCommand {
 public:
  void describe(Parser& parser) override {
    parser.argument(
        "IN", "A LoRA or an embedding: a file, a PEFT folder, or hf://owner/name[@rev][/path]",
        input_);
    parser.optional_argument("OUT", output_help, output_);
    describe_facts(parser);
    describe_embedding(parser, options_);
    describe_output(
        parser,
        {"lora convert style.safetensors style-diffusers.safetensors --dialect diffusers",
         "lora convert peft-adapter/ style.safetensors --dialect kohya",
         "lora convert paddle_lora_weights.pdparams", "lora convert learned_embeds.bin birb.pt"});
    describe_input(parser);
  }

 private:
  LoraReport carry_out(const Context& context) override {
    const Model lora = open_input(context);
    return convert_lora(lora, path_from_text(output_), options_, context);
  }
};

class Combine final : public LoraCommand {
 public:
  void describe(Parser& parser) override {
    parser.arguments("FILES", "Each LoRA as FILE[:STRENGTH[:TEXT]], and last OUT", files_);
    describe_facts(parser);
    describe_output(parser,
                    {"lora combine style.safetensors:0.7 face.safetensors both.safetensors"});
    describe_downloading(parser, reading_.hub);
  }

 private:
  LoraReport carry_out(const Context& context) override {
    if (files_.size() < 2) fail<UsageError>("give the LoRAs, and then OUT");
    loras_.files.assign(files_.begin(), files_.end() - 1);
    return combine_loras(open_loras(loras_, reading_, context), path_from_text(files_.back()),
                         options_, context);
  }

  std::vector<std::string> files_;
};

class Resize final : public LoraCommand {
 public:
  void describe(Parser& parser) override {
    parser.argument("IN", lora_help, input_);
    parser.optional_argument("OUT", output_help, output_);
    describe_rank(parser, limit_);
    describe_facts(parser);
    describe_output(parser, {"lora resize style.safetensors small.safetensors --rank 16",
                             "lora resize style.safetensors small.safetensors --energy 0.95"});
    describe_input(parser);
  }

 private:
  LoraReport carry_out(const Context& context) override {
    const Model lora = open_input(context);
    return resize_lora(lora, path_from_text(output_), limit_, options_, context);
  }
};

class Extract final : public LoraCommand {
 public:
  void describe(Parser& parser) override {
    parser.argument("BASE", model_help, original_);
    parser.argument("TUNED", "The same model after training", input_);
    parser.argument("OUT", "A file, or a folder for PEFT", output_);
    describe_rank(parser, limit_);
    describe_output(
        parser, {"lora extract sdxl.safetensors tuned.safetensors style.safetensors --rank 64"});
    describe_reading(parser, reading_);
  }

 private:
  LoraReport carry_out(const Context& context) override {
    return extract_lora(open(path_from_text(original_), reading_, context),
                        open(path_from_text(input_), reading_, context), path_from_text(output_),
                        limit_, options_, context);
  }

  std::string original_;
};

}  // namespace

std::unique_ptr<Command> lora_convert_command() { return std::make_unique<ChangeDialect>(); }
std::unique_ptr<Command> lora_combine_command() { return std::make_unique<Combine>(); }
std::unique_ptr<Command> lora_resize_command() { return std::make_unique<Resize>(); }
std::unique_ptr<Command> lora_extract_command() { return std::make_unique<Extract>(); }

}  // namespace weightcast::cli
