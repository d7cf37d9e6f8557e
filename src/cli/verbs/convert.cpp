// `weightcast convert`: its options, the plan that --dry-run prints, and the closing summary.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cli/commands.h"
#include "cli/lora_options.h"
#include "cli/new_weights.h"
#include "cli/reading.h"
#include "cli/table.h"
#include "commands/option_table.h"
#include "commands/plan_tally.h"
#include "convert/plan_graph.h"
#include "core/text/text.h"
#include "formats/graph/graph_file.h"
#include "open/like_folder.h"
#include "open/open_remote.h"
#include "weightcast/graph.h"

namespace weightcast::cli {
namespace {

/// One line on the output. A set of shards is named by its last file, which opens the whole set.
std::string output_text(const Plan& plan) {
  const std::string name =
      plan.folder ? path_label(plan.output) + "/" : path_label(plan.files.back().path);
  const std::string files =
      plan.files.size() > 1 ? " in " + counted(plan.files.size(), "file") : "";
  std::string text =
      fmt::format("{}: {}, {}{}", name, plan.format, size_text(plan.output_bytes()), files);
  std::uint64_t elements = 0;
  for (const PlannedTensor& planned : plan.tensors) elements += planned.tensor.elements();
  const bool is_recoded = std::ranges::any_of(plan.tensors, &PlannedTensor::recoded);
  // A graph's 4-bit codes are planned as bytes, so its elements are not its weights.
  if (is_recoded && graphs::graph_format_by_name(plan.format) != nullptr) {
    text += fmt::format(" (from {})", size_text(plan.input_bytes()));
  } else if (is_recoded && elements > 0) {
    text +=
        fmt::format(" (from {}), {:.2f} bits per weight", size_text(plan.input_bytes()),
                    8 * static_cast<double>(plan.output_bytes()) / static_cast<double>(elements));
  }
  return text;
}

std::string plan_text(const Plan& plan) {
  Table table("<<<<><");
  table.add({"name", "shape", "from", "to", "size", "why"});
  for (const PlannedTensor& planned : plan.tensors) {
    table.add({planned.name, shape_text(planned.tensor.shape()), planned.source_type,
               std::string(planned.tensor.stored_type()), size_text(planned.tensor.bytes()),
               planned.reason});
  }
  std::string text = table.text() + "\n" + type_table(types_in(plan)) + "\n";
  Table merges("<<");
  add_merges(plan.merges, merges);
  text += merges.text();
  for (const auto& path : plan.superseded) {
    text += fmt::format("would replace {}\n", path_label(path));
  }
  if (!plan.loads_in.empty()) {
    text += fmt::format("would load in {}\n", fmt::join(plan.loads_in, ", "));
  }
  return text + fmt::format("would write {}\n", output_text(plan));
}

std::string summary_text(const Plan& plan, const Summary& summary) {
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(plan.input_bytes()) /
                                               std::max(summary.seconds, 1e-6));
  Table table("<<");
  table.add({"wrote", output_text(plan)});
  if (!plan.loads_in.empty()) {
    table.add({"loads in", fmt::to_string(fmt::join(plan.loads_in, ", "))});
  }
  add_merges(plan.merges, table);
  if (summary.survived) {
    table.add({"survived", percent_text(*summary.survived) + " of the change, after rounding"});
  }
  table.add({"time", fmt::format("{}, {}/s", duration_text(summary.seconds), size_text(rate))});
  if (summary.total.max_error == 0 && summary.total.clamped == 0) {
    table.add({"error", "none: every value is exact"});
  } else {
    const auto worst = std::ranges::max_element(summary.losses, {}, &Loss::relative_error);
    table.add(
        {"error",
         fmt::format("{} RMS; worst {} in {}", percent_text(summary.total.relative_error()),
                     percent_text(worst->relative_error()),
                     plan.tensors[static_cast<std::size_t>(worst - summary.losses.begin())].name)});
  }
  return type_table(types_in(plan)) + "\n" + table.text();
}

class Convert final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("MODEL", model_help, model_);
    parser.argument("OUT", "Its extension picks the format; a trailing / makes a folder", output_);
    describe_types(parser, options_);
    weights_.describe(parser);
    describe_layout(parser, options_);
    describe_loras(parser, loras_, options_.allow_unmatched);
    describe_edits(parser, options_);
    describe_files(parser, options_);
    parser.flag("--dry-run", "Print the plan and write nothing", dry_run_);
    describe_force(parser, options_.force);
    parser.examples({"convert flux1-dev.safetensors flux1-dev.gguf --type q4_k_m --for comfyui",
                     "convert sdxl.safetensors merged.safetensors --lora style.safetensors:0.8",
                     "convert sdxl.safetensors sdxl/ --layout diffusers --like sdxl-base/",
                     "convert old.ckpt safe.safetensors --type f16 --ema",
                     "convert t5/ t5.gguf --type q5_k --rule 'embd=q8_0' --dry-run"});
    describe_common(parser);
    describe_reading(parser, reading_);
  }

  ExitStatus run(Console& console) override {
    const Context context = context_for(console);
    const Model model = open_input(context);
    options_.overrides = reading_.overrides;
    HubOptions for_like = reading_.hub;
    if (is_address(model.origin.path)) for_like.revision.clear();  // --revision belongs to MODEL.
    options_.like = fetch_like_folder(options_.like, for_like, context);
    options_.loras = open_loras(loras_, for_another_file(reading_), context);
    const Plan planned = plan(model, path_from_text(output_), options_, context);
    for (const std::string& note : planned.notes) console.note(note);
    if (dry_run_) {
      console.print(json_ ? to_json(planned) + "\n" : plan_text(planned));
      return done;
    }
    const Summary summary = execute(planned, context);
    if (json_) {
      console.print_line(to_json(planned, summary));
    } else if (!quiet_) {
      console.print(summary_text(planned, summary));
    }
    return done;
  }

 private:
  Model open_input(const Context& context) {
    const std::filesystem::path path = path_from_text(model_);
    // A folder can hold a checkpoint beside its exports, and then the output tells which is meant.
    const std::string format = graph_format_asked(path_from_text(output_), options_);
    const bool has_weights = !weights_.checkpoint().empty();
    Model model = format.empty() && !has_weights ? open(path, reading_, context)
                                                 : open_graphs(path, format, reading_, context);
    OpenOptions reading = for_another_file(reading_);
    reading.ema = reading_.ema;
    reading.prediction = reading_.prediction;
    reading.no_cache = reading_.no_cache;
    reading.overrides = reading_.overrides;
    model = weights_.put_into(std::move(model), reading, options_.exclude, context);
    if (has_weights) options_.exclude.clear();
    return model;
  }

  NewWeights weights_;
  std::string model_;
  std::string output_;
  ConvertOptions options_;
  LoraArguments loras_;
  bool dry_run_ = false;
  OpenOptions reading_;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace weightcast::cli
