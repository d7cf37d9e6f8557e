// `weightcast lora convert`, `combine`, `resize` and `extract`.

#include <algorithm>

#include "commands/lora_inputs.h"
#include "commands/option_table.h"
#include "commands/reports/text.h"
#include "commands/source.h"
#include "commands/verb_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

constexpr const char* lora_help = "A LoRA: a file, a PEFT folder, or hf://owner/name[@rev][/path]";
constexpr const char* required_output_help = "A file, or a folder for PEFT";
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

/// What the four verbs share. A request may have any option of reading, though the command line
/// lists only those that are of use for adapters.
struct LoraRequest : Request {
  LoraInputs loras;
  Source source;
  std::filesystem::path out;
  Source base;
  LoraOptions options;
  RankLimit limit;
  OpenOptions reading;

  Outcome run(const Job& job) final {
    if (!base.empty()) options.base = open_source(base, for_another_file(reading), job);
    const LoraReport report = carry_out(job);
    job.tell(report.notes);
    return {.report = job.wants_json ? to_json(report) : job.unless_quiet(report_text(report)),
            .has_delivered = true};
  }

  virtual LoraReport carry_out(const Job& job) = 0;

  void describe_facts(Fields& fields) {
    fields.option("--base MODEL", "The model that it is for, to settle what no pattern covers",
                  base);
    loras.describe_facts(fields);
  }

  void describe_input(Fields& fields) {
    describe_downloading(fields, reading.hub);
    fields.only(Field::Reach::keys, [&] { describe_reading(fields, reading); });
  }

  /// Opens IN, and puts what was stated about it in the options.
  Model open_input(const Job& job) {
    if (loras.alphas.size() > 1) job.refuse("there is one LoRA, so give one --lora-alpha");
    if (!loras.alphas.empty()) options.alpha = loras.alphas.front();
    options.altered_base = loras.altered_base;
    return open_adapter(source, reading, job);
  }
};

struct DialectRequest final : LoraRequest {
  void describe(Fields& fields) override {
    fields.option({"source", "IN"},
                  "A LoRA or an embedding: a file, a PEFT folder, or hf://owner/name[@rev][/path]",
                  source);
    fields.option({"out", "[OUT]"}, output_help, out);
    describe_facts(fields);
    describe_embedding(fields, options);
    describe_lora_output(fields, options);
    fields.examples = {
        "lora convert style.safetensors style-diffusers.safetensors --dialect diffusers",
        "lora convert peft-adapter/ style.safetensors --dialect kohya",
        "lora convert paddle_lora_weights.pdparams", "lora convert learned_embeds.bin birb.pt"};
    describe_paddle_layout(fields, reading);
    describe_input(fields);
  }

  LoraReport carry_out(const Job& job) override {
    const Model lora = open_input(job);
    return convert_lora(lora, out, options, job);
  }
};

struct CombineRequest final : LoraRequest {
  void describe(Fields& fields) override {
    const auto take = [this](const Given& given) { loras.entries.push_back(given); };
    fields.only(Field::Reach::command_line, [&] {
      fields.repeated({"files", "FILES"}, "Each LoRA as FILE[:STRENGTH[:TEXT]], and last OUT",
                      Field::Type::lora, take);
    });
    fields.only(Field::Reach::keys, [&] {
      fields.repeated({"loras", "LORAS"}, "Each as FILE[:STRENGTH[:TEXT]]", Field::Type::lora,
                      take);
      fields.option({"out", "OUT"}, required_output_help, out);
    });
    describe_facts(fields);
    describe_lora_output(fields, options);
    fields.examples = {"lora combine style.safetensors:0.7 face.safetensors both.safetensors"};
    describe_input(fields);
  }

  LoraReport carry_out(const Job& job) override {
    if (job.is_typed) {
      if (loras.entries.size() < 2) fail<UsageError>("give the LoRAs, and then OUT");
      loras.entries.back().store(out);
      loras.entries.pop_back();
    }
    return combine_loras(loras.open(reading, job), out, options, job);
  }
};

struct ResizeRequest final : LoraRequest {
  void describe(Fields& fields) override {
    fields.option({"source", "IN"}, lora_help, source);
    fields.option({"out", "[OUT]"}, output_help, out);
    describe_rank(fields, limit);
    describe_facts(fields);
    describe_lora_output(fields, options);
    fields.examples = {"lora resize style.safetensors small.safetensors --rank 16",
                       "lora resize style.safetensors small.safetensors --energy 0.95"};
    describe_paddle_layout(fields, reading);
    describe_input(fields);
  }

  LoraReport carry_out(const Job& job) override {
    const Model lora = open_input(job);
    return resize_lora(lora, out, limit, options, job);
  }
};

struct ExtractRequest final : LoraRequest {
  Source tuned;

  void describe(Fields& fields) override {
    fields.option({"original", "BASE"}, model_help, source);
    fields.option({"tuned", "TUNED"}, "The same model after training", tuned);
    fields.option({"out", "OUT"}, required_output_help, out);
    describe_rank(fields, limit);
    describe_lora_output(fields, options);
    fields.examples = {
        "lora extract sdxl.safetensors tuned.safetensors style.safetensors --rank 64"};
    describe_reading(fields, reading);
    fields.only(Field::Reach::keys, [&] { describe_facts(fields); });
  }

  LoraReport carry_out(const Job& job) override {
    const Model original = open_source(source, reading, job);
    return extract_lora(original, open_source(tuned, reading, job), out, limit, options, job);
  }
};

}  // namespace

std::unique_ptr<Request> lora_convert_request() { return std::make_unique<DialectRequest>(); }
std::unique_ptr<Request> lora_combine_request() { return std::make_unique<CombineRequest>(); }
std::unique_ptr<Request> lora_resize_request() { return std::make_unique<ResizeRequest>(); }
std::unique_ptr<Request> lora_extract_request() { return std::make_unique<ExtractRequest>(); }

}  // namespace weightcast::commands
