#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/table.h"
#include "core/text.h"
#include "operations/plan_tally.h"

namespace weightcast::cli {
namespace {

/// A set of shards goes by its last file, which opens all of it.
std::string output_text(const Plan& plan) {
  const std::string name =
      plan.folder ? path_label(plan.output) + "/" : path_label(plan.files.back().path);
  const std::string files =
      plan.files.size() > 1 ? " in " + counted(plan.files.size(), "file") : "";
  std::string text =
      fmt::format("{}: {}, {}{}", name, plan.format, size_text(plan.output_bytes()), files);
  std::uint64_t elements = 0;
  for (const PlannedTensor& planned : plan.tensors) elements += planned.tensor.elements();
  if (std::ranges::any_of(plan.tensors, &PlannedTensor::recoded) && elements > 0) {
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
  for (const auto& path : plan.superseded) {
    text += fmt::format("would replace {}\n", path_label(path));
  }
  return text + fmt::format("would write {}\n", output_text(plan));
}

std::string summary_text(const Plan& plan, const Summary& summary) {
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(plan.input_bytes()) /
                                               std::max(summary.seconds, 1e-6));
  Table table("<<");
  table.add({"wrote", output_text(plan)});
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

}  // namespace

ExitStatus run(const Convert& command, const Common& common, Console& console) {
  const Context context = console.context(common.threads, common.quiet);
  const Model model = open(path_from_text(command.model), common.open, context);
  ConvertOptions options = command.options;
  options.overrides = common.open.overrides;
  const Plan planned = plan(model, path_from_text(command.output), options, context);
  for (const std::string& note : planned.notes) console.note(note);
  if (command.dry_run) {
    console.print(common.json ? to_json(planned) + "\n" : plan_text(planned));
    return done;
  }
  const Summary summary = execute(planned, context);
  if (common.json) {
    console.print_line(to_json(planned, summary));
  } else if (!common.quiet) {
    console.print(summary_text(planned, summary));
  }
  return done;
}

}  // namespace weightcast::cli
