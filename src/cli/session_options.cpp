#include "cli/session_options.h"

#include "cli/reading.h"
#include "commands/option_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {

std::string runtime_text(const SessionProperties& properties) {
  return fmt::format("{} {}, {}, precision {}", properties.runtime, properties.version,
                     properties.device, properties.precision);
}

void GraphOpener::describe(Parser& parser) {
  parser.group("Weights, applied in memory");
  weights_.describe(parser);
  parser.repeated("--exclude GLOB", "Keep the graph's own values for the weights that match",
                  exclude_);
  parser.flag("--ema", "Take the checkpoint's moving average", reading_.ema);
  parser.option("--variant NAME", "Prefer the checkpoint's files with this label, such as fp16",
                reading_.variant);
  describe_prediction(parser, reading_);
  describe_loras(parser, loras_, allow_unmatched_);
  describe_downloading(parser, reading_.hub);
}

OpenOptions GraphOpener::for_other_files() const { return for_another_file(reading_); }

std::vector<std::pair<std::string, std::string>> GraphOpener::settings() const {
  std::vector<std::pair<std::string, std::string>> named;
  const std::string& checkpoint = weights_.checkpoint();
  if (!checkpoint.empty()) named.emplace_back("Weights", name_for_the_record(checkpoint));
  for (const std::string& lora : loras_.files) {
    named.emplace_back(fmt::format("LoRA {}", &lora - loras_.files.data() + 1),
                       name_for_the_record(lora));
  }
  return named;
}

Model GraphOpener::open(const std::string& path, std::string_view file, Console& console,
                        const Context& context) const {
  Model graphs = open_graphs(path_from_text(path), file, {.hub = reading_.hub}, context);
  graphs.origin.notes.remove(Notes::Kind::listing);
  if (weights_.checkpoint().empty() && (reading_.ema || !reading_.variant.empty() ||
                                        !exclude_.empty() || !reading_.prediction.empty())) {
    fail<UsageError>("--ema, --variant, --prediction and --exclude go with --weights");
  }
  OpenOptions options = reading_;
  options.hub = for_other_files().hub;
  graphs = weights_.put_into(std::move(graphs), options, exclude_, context);
  for (const std::string& note : graphs.origin.notes) console.note(note);
  if (loras_.files.empty()) return graphs;
  Merged merged = merge(graphs, open_loras(loras_, for_another_file(reading_), context),
                        allow_unmatched_, context);
  for (const MergeReport& report : merged.reports) {
    const std::string place = path_label(report.lora) + ": ";
    console.note(place + counted(report.applied.size(), "module") + " applied");
    for (const std::string& note : report.notes) console.note(place + note);
    if (report.skipped.empty()) continue;
    console.warn(fmt::format("{}{} skipped, such as {}: {}", place,
                             counted(report.skipped.size(), "module"),
                             quote(report.skipped.front().module), report.skipped.front().reason));
  }
  return std::move(merged.model);
}

}  // namespace weightcast::cli
