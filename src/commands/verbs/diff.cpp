// `weightcast diff`: its options, and the table of the tensors that differ.

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "commands/lora_inputs.h"
#include "commands/option_table.h"
#include "commands/reports/text.h"
#include "commands/source.h"
#include "commands/verb_table.h"
#include "core/text/text.h"
#include "io/output/output.h"
#include "weightcast/diff.h"

namespace weightcast::commands {
namespace {

std::string remark_on(const TensorDiff& pair, double tolerance) {
  if (!pair.obstacle.empty()) return pair.obstacle;
  const std::uint64_t mismatches = pair.loss.non_finite_mismatches;
  if (mismatches > 0) return "NaN or infinity on one side in " + counted(mismatches, "place");
  return tolerance > 0 && !pair.within_tolerance ? "over the tolerance" : "";
}

std::string more_text(std::size_t count, std::size_t top) {
  return count > top ? fmt::format("... and {} more\n", with_commas(count - top)) : "";
}

std::string differences(const Diff& result, std::size_t top) {
  Table table("<<<>><");
  table.add({"name", "A", "B", "RMS error", "max error"});
  std::size_t count = 0;
  for (const TensorDiff& pair : result.tensors) {
    if (pair.identical || ++count > top) continue;
    const bool measured = pair.obstacle.empty();
    table.add({pair.name, std::string(pair.a.stored_type()), std::string(pair.b.stored_type()),
               measured ? percent_text(pair.loss.relative_error()) : "-",
               measured ? fmt::format("{:.3g}", pair.loss.max_error) : "-",
               remark_on(pair, result.tolerance)});
  }
  return count == 0 ? "" : table.text() + more_text(count, top) + "\n";
}

std::string missing(const std::vector<std::string>& names, const Source& from, std::size_t top) {
  if (names.empty()) return "";
  std::string text = fmt::format("missing from {}:\n", printable(path_text(from.path)));
  for (const std::string& name : std::span(names).first(std::min(top, names.size()))) {
    text += "  " + printable(name) + "\n";
  }
  return text + more_text(names.size(), top) + "\n";
}

std::string verdict(const Diff& result) {
  const auto identical =
      static_cast<std::size_t>(std::ranges::count(result.tensors, true, &TensorDiff::identical));
  const std::size_t different = result.tensors.size() - identical;
  std::string text = fmt::format("{} compared: {} identical",
                                 counted(result.tensors.size(), "tensor"), with_commas(identical));
  if (different > 0) text += fmt::format(", {} different", with_commas(different));
  if (result.tolerance > 0) {
    text += fmt::format(", {} over the tolerance",
                        std::ranges::count(result.tensors, false, &TensorDiff::within_tolerance));
  }
  if (const std::size_t absent = result.only_in_a.size() + result.only_in_b.size(); absent > 0) {
    text += fmt::format("; {} missing", with_commas(absent));
  }
  if (result.total.max_error > 0) {
    text += fmt::format("; RMS error {} overall", percent_text(result.total.relative_error()));
  }
  return text;
}

/// Opens B with the options of A. Those that pick part of a model apply only if B has that part, so
/// that a source can be compared with what was converted from it.
Model open_second(const Source& source, OpenOptions options, const Job& job) {
  options.paddle_layout = false;
  OpenOptions whole = options;
  whole.root.reset();
  whole.ema = false;
  whole.variant.clear();
  const OpenOptions component_alone = whole;
  whole.component.clear();
  for (const OpenOptions& narrower : {options, component_alone}) {
    try {
      return open_source(source, narrower, job);
    } catch (const UsageError&) {
      continue;  // Any error that these options did not cause is thrown by the last try.
    }
  }
  return open_source(source, whole, job);
}

std::string title_of(const Source& source, const char* otherwise) {
  return source.path.empty() ? otherwise : name_for_the_record(source.path);
}

struct DiffRequest final : Request {
  static constexpr unsigned everything = std::numeric_limits<int>::max();

  Source a;
  Source b;
  DiffOptions options;
  unsigned top = everything;
  std::filesystem::path page;
  bool force = false;
  LoraInputs loras;
  OpenOptions reading;

  void describe(Fields& fields) override {
    fields.option({"a", "A"}, "The original", a);
    fields.option({"b", "B"}, "The model to measure against it", b);
    fields.option("--tolerance X", "The relative RMS error to accept in each tensor",
                  options.tolerance);
    fields.count("--top N", "List only the N worst", everything, top).reach =
        Field::Reach::command_line;
    fields.option("--html FILE", "Also write a page that plots error and bits by layer", page);
    fields.option("--force", "Replace an existing page", force);
    fields.examples = {"diff model.safetensors model.gguf --tolerance 0.1 --top 10",
                       "diff model.safetensors model.gguf --html error.html"};
    fields.group("Changing A first, as B was changed");
    loras.describe(fields);
    describe_reading(fields, reading);
  }

  Outcome run(const Job& job) override {
    if (!page.empty()) io::check({.files = {{page, 0}}, .replace = force});
    const Model first = loras.merged_into(open_source(a, reading, job), reading, job);
    const Model second = open_second(b, reading, job);
    for (const Model* model : {&first, &second}) {
      if (job.is_typed) job.tell(model->origin.notes, path_label(model->origin.path));
    }
    const Diff result = diff(first, second, options, job);
    job.tell(result.notes);
    if (!page.empty()) {
      io::write_whole(page, to_html(result, title_of(a, "A"), title_of(b, "B")), force);
    }
    return {.report = job.wants_json ? to_json(result) : text_of(result),
            .has_delivered = !page.empty(),
            .has_findings = !result.matches()};
  }

  std::string text_of(const Diff& result) const {
    return differences(result, top) + missing(result.only_in_a, b, top) +
           missing(result.only_in_b, a, top) + verdict(result) + "\n";
  }
};

}  // namespace

std::unique_ptr<Request> diff_request() { return std::make_unique<DiffRequest>(); }

}  // namespace weightcast::commands
