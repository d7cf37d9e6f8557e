// `weightcast diff`: its options, and the table of the tensors that differ.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "cli/commands.h"
#include "cli/lora_options.h"
#include "cli/reading.h"
#include "cli/table.h"
#include "commands/option_table.h"
#include "core/text/text.h"
#include "io/output/output.h"
#include "open/open_lora.h"
#include "open/open_second.h"

namespace weightcast::cli {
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

std::string missing(const std::vector<std::string>& names, std::string_view from, std::size_t top) {
  if (names.empty()) return "";
  std::string text = fmt::format("missing from {}:\n", printable(from));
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

class Compare final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("A", "The original", a_);
    parser.argument("B", "The model to measure against it", b_);
    parser.number("--tolerance X", "The relative RMS error to accept in each tensor",
                  [this](double tolerance) { options_.tolerance = tolerance; });

    parser.count("--top N", "List only the N worst", everything, top_);
    parser.option("--html FILE", "Also write a page that plots error and bits by layer", page_);
    parser.flag("--force", "Replace an existing page", force_);
    parser.examples({"diff model.safetensors model.gguf --tolerance 0.1 --top 10",
                     "diff model.safetensors model.gguf --html error.html"});
    describe_common(parser);
    parser.group("Changing A first, as B was changed");
    describe_loras(parser, loras_, allow_unmatched_);
    describe_reading(parser, reading_);
  }

  ExitStatus run(Console& console) override {
    const Context context = context_for(console);
    if (!page_.empty()) io::check({.files = {{path_from_text(page_), 0}}, .replace = force_});
    Model a = open_any(path_from_text(a_), reading_, context);
    const Model b = open_counterpart(path_from_text(b_), reading_, context);
    if (!loras_.files.empty()) {
      a = merge(a, open_loras(loras_, for_another_file(reading_), context), allow_unmatched_,
                context)
              .model;
    }
    for (const Model* model : {&std::as_const(a), &b}) {
      for (const std::string& note : model->origin.notes) {
        console.note(path_label(model->origin.path) + ": " + note);
      }
    }
    const Diff result = diff(a, b, options_, context);
    for (const std::string& note : result.notes) console.note(note);
    if (!page_.empty()) {
      io::write_whole(path_from_text(page_),
                      to_html(result, name_for_the_record(a_), name_for_the_record(b_)), force_);
    }
    if (json_) {
      console.print_line(to_json(result));
    } else {
      console.print_line(differences(result, top_) + missing(result.only_in_a, b_, top_) +
                         missing(result.only_in_b, a_, top_) + verdict(result));
    }
    return result.matches() ? done : found_something;
  }

 private:
  static constexpr unsigned everything = std::numeric_limits<int>::max();

  std::string a_;
  std::string b_;
  LoraArguments loras_;
  bool allow_unmatched_ = false;
  std::string page_;
  bool force_ = false;
  DiffOptions options_;
  unsigned top_ = everything;
  OpenOptions reading_;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<Compare>(); }

}  // namespace weightcast::cli
