// `weightcast convert`: its options, the plan that --dry-run prints, and the closing summary.

#include "commands/verbs/convert.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "commands/option_table.h"
#include "commands/reports/text.h"
#include "commands/verb_table.h"
#include "convert/plan_graph.h"
#include "convert/release/names.h"
#include "core/text/text.h"
#include "formats/graph/graph_file.h"
#include "open/open_remote.h"
#include "weightcast/graph.h"
#include "weightcast/release.h"

namespace weightcast::commands {
namespace {

/// The weight that a planned tensor stands for. An encoded weight goes by its codes, and so its
/// other parts give null.
const Tensor* weight_of(const PlannedTensor& planned) {
  if (!planned.weight) return &planned.tensor;
  const Tensor& codes = planned.weight->encoding()->parts.front().tensor;
  return &codes.source() == &planned.tensor.source() ? &*planned.weight : nullptr;
}

std::string weight_types_text(const Plan& plan) {
  std::map<std::string, Tally> types;
  for (const PlannedTensor& planned : plan.tensors) {
    if (const Tensor* weight = weight_of(planned)) {
      types[std::string(weight->stored_type())].add(*weight);
    }
  }
  return type_table(types);
}

/// One line on the output. A set of shards is named by its last file, which opens the whole set.
std::string output_text(const Plan& plan) {
  const std::string name =
      plan.folder ? path_label(plan.output) + "/" : path_label(plan.files.back().path);
  const std::string files =
      plan.files.size() > 1 ? " in " + counted(plan.files.size(), "file") : "";
  std::string text =
      fmt::format("{}: {}, {}{}", name, plan.format, size_text(plan.output_bytes()), files);
  std::uint64_t elements = 0;
  for (const PlannedTensor& planned : plan.tensors) {
    if (const Tensor* weight = weight_of(planned)) elements += weight->elements();
  }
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
    const Tensor* weight = weight_of(planned);
    if (weight == nullptr) continue;
    table.add({planned.name, shape_text(weight->shape()), planned.source_type,
               std::string(weight->stored_type()), size_text(weight->stored_bytes()),
               planned.reason});
  }
  std::string text = table.text() + "\n" + weight_types_text(plan) + "\n";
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

std::string time_text(const Plan& plan, const Summary& summary) {
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(plan.input_bytes()) /
                                               std::max(summary.seconds, 1e-6));
  return fmt::format("{}, {}/s", duration_text(summary.seconds), size_text(rate));
}

std::string summary_text(const Plan& plan, const Summary& summary) {
  Table table("<<");
  table.add({"wrote", output_text(plan)});
  if (!plan.loads_in.empty()) {
    table.add({"loads in", fmt::to_string(fmt::join(plan.loads_in, ", "))});
  }
  add_merges(plan.merges, table);
  if (summary.survived) {
    table.add({"survived", percent_text(*summary.survived) + " of the change, after rounding"});
  }
  table.add({"time", time_text(plan, summary)});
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
  return weight_types_text(plan) + "\n" + table.text();
}

std::string summary_text(const Release& release, const std::vector<Summary>& summaries) {
  const bool has_loras = summaries.front().survived.has_value();
  Table files("<<>>><");
  files.add({"wrote", "type", "size", "error", has_loras ? "survived" : "", "loads in"});
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    const Plan& plan = release.plans[i];
    const std::optional<double> survived = summaries[i].survived;
    files.add({path_label(plan.files.back().path), release.types[i], size_text(plan.output_bytes()),
               percent_text(summaries[i].total.relative_error()),
               survived ? percent_text(*survived) : "",
               fmt::to_string(fmt::join(plan.loads_in, ", "))});
  }
  Table table("<<");
  add_merges(release.plans.front().merges, table);
  table.add({"time", time_text(release.plans.front(), summaries.front())});
  return files.text() + "\n" + table.text();
}

/// Tells once what holds for every output, and the rest under the output's type.
void tell_notes(const Release& release, const Job& job) {
  Notes common = release.plans.front().notes;
  for (const Plan& plan : release.plans) {
    std::erase_if(common,
                  [&](const auto& note) { return std::ranges::count(plan.notes, note) == 0; });
  }
  job.tell(common);
  for (std::size_t i = 0; i < release.plans.size(); ++i) {
    Notes own = release.plans[i].notes;
    std::erase_if(own, [&](const auto& note) { return std::ranges::count(common, note) > 0; });
    job.tell(own, release.types[i]);
  }
}

Outcome write_release(const Release& release, bool is_dry_run, const Job& job) {
  tell_notes(release, job);
  if (is_dry_run) {
    if (job.wants_json) return {to_json(release)};
    std::vector<std::string> plans;
    for (const Plan& plan : release.plans) plans.push_back(plan_text(plan));
    return {fmt::to_string(fmt::join(plans, "\n"))};
  }
  const std::vector<Summary> summaries = execute(release, job);
  return {.report = job.wants_json ? to_json(release, summaries)
                                   : job.unless_quiet(summary_text(release, summaries)),
          .has_delivered = true};
}

}  // namespace

void ConvertRequest::describe(Fields& fields) {
  fields.option({"source", "MODEL"}, model_help, source);
  fields.option(
      {"out", "OUT"},
      "Its extension picks the format; a trailing / makes a folder; {type} stands for each --type",
      out);
  describe_types(fields, options);
  weights.describe(fields);
  describe_layout(fields, options);
  loras.describe(fields);
  describe_output(fields, options);
  fields.option("--dry-run", "Print the plan and write nothing", dry_run);
  describe_force(fields, options.force);
  fields.option("--graph-name NAME", "Of a folder's only graph", options.graph_name).reach =
      Field::Reach::keys;
  fields.examples = {
      "convert flux1-dev.safetensors flux1-dev.gguf --type q4_k_m --for comfyui",
      "convert flux1-dev.safetensors 'out/flux1-{type}' --type q8_0,q4_k_m,fp8_scaled",
      "convert sdxl.safetensors merged.safetensors --lora style.safetensors:0.8",
      "convert sdxl.safetensors sdxl/ --layout diffusers --like sdxl-base/",
      "convert old.ckpt safe.safetensors --type f16 --ema",
      "convert t5/ t5.gguf --type q5_k --rule 'embd=q8_0' --dry-run"};
  describe_reading(fields, reading);
}

Outcome ConvertRequest::run(const Job& job) {
  const Model model = open_input(job);
  if (asks_for_release(out, options)) {
    return write_release(plan_release(model, out, all_options(job), job), dry_run, job);
  }
  const Plan planned = plan(model, out, all_options(job), job);
  job.tell(planned.notes);
  if (dry_run) return {job.wants_json ? to_json(planned) : plan_text(planned)};
  const Summary summary = execute(planned, job);
  return {.report = job.wants_json ? to_json(planned, summary)
                                   : job.unless_quiet(summary_text(planned, summary)),
          .has_delivered = true};
}

ConvertOptions ConvertRequest::all_options(const Job& job) const {
  const OpenOptions others = for_another_file(reading);
  // A revision is MODEL's. Only the command line gives it to --like, if MODEL cannot take it.
  const bool is_likes_revision = job.is_typed && !is_address(source.path);
  ConvertOptions all = options;
  all.like = fetch_configs(options.like, is_likes_revision ? reading.hub : others.hub, job);
  all.loras = loras.open(others, job);
  all.allow_unmatched = loras.allow_unmatched;
  all.overrides = reading.overrides;
  // With new weights, --exclude has named those that the graph keeps.
  if (!weights.checkpoint.empty()) all.exclude.clear();
  return all;
}

Model ConvertRequest::open_input(const Job& job) const {
  // A folder can hold a checkpoint beside its exports, and then the output tells which is meant.
  const std::string format = graph_format_asked(out, options);
  const bool wants_graphs = !source.model && (!format.empty() || !weights.checkpoint.empty());
  Model model = wants_graphs ? open_graphs(source.path, format, reading, job)
                             : open_source(source, reading, job);
  OpenOptions of_checkpoint = for_another_file(reading);
  of_checkpoint.ema = reading.ema;
  of_checkpoint.prediction = reading.prediction;
  of_checkpoint.no_cache = reading.no_cache;
  of_checkpoint.overrides = reading.overrides;
  return weights.put_into(std::move(model), of_checkpoint, options.exclude, job);
}

std::unique_ptr<Request> convert_request() { return std::make_unique<ConvertRequest>(); }

}  // namespace weightcast::commands
