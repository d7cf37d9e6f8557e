#include "commands/lora_inputs.h"

#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"

namespace weightcast::commands {
namespace {

/// A source, with its strength and its strength in the text encoders as far as they were given.
struct Entry {
  Source source;
  std::vector<std::optional<double>> strengths{};
};

/// FILE[:STRENGTH[:TEXT]]. A path may have colons of its own, so only numbers at the end are taken
/// off, and only from a name that no file has.
Entry parse_entry(std::string_view text) {
  std::vector<std::optional<double>> strengths;
  while (strengths.size() < 2 && !io::exists(path_from_text(text))) {
    const std::size_t colon = text.rfind(':');
    // A separator follows the colon of a drive, of an address or of a folder's name.
    if (colon == text.npos || text.find_first_of("/\\", colon) != text.npos) break;
    const std::string_view ending = text.substr(colon + 1);
    const std::optional<double> number = parse_number(ending);
    if (!number) {
      if (!io::exists(path_from_text(text.substr(0, colon)))) break;
      fail<UsageError>("the strength of a LoRA is a number such as 0.8, not {}", quote(ending));
    }
    strengths.insert(strengths.begin(), number);
    text = text.substr(0, colon);
  }
  return {{path_from_text(text)}, strengths};
}

Entry entry_of(const Given& given) {
  if (given.type == Given::Type::text) return parse_entry(given.text);
  if (given.items.empty()) return {given.as<Source>()};
  if (given.items.size() > 3) fail<UsageError>("a LoRA takes one or two numbers as strengths");
  Entry entry{given.items.front().as<Source>()};
  for (const Given& item : std::span(given.items).subspan(1)) {
    std::optional<double>& strength = entry.strengths.emplace_back();
    if (item.type != Given::Type::none) item.store(strength);
  }
  return entry;
}

}  // namespace

void LoraInputs::describe_facts(Fields& fields) {
  fields.repeated("--lora-alpha ALPHA",
                  "The alpha of a LoRA's training; of several, one each in order, or auto",
                  Field::Type::number, [this](const Given& given) {
                    const bool is_auto = given.type == Given::Type::none || given.text == "auto";
                    alphas.push_back(is_auto ? std::nullopt : parse_number(given.numeral()));
                    if (is_auto || alphas.back()) return;
                    fail<UsageError>("{} takes a number or auto, not {}", given.label,
                                     quote(given.text));
                  });
  fields.option("--altered-base", "The base is the one that training left, as with PiSSA",
                altered_base);
}

void LoraInputs::describe(Fields& fields) {
  fields.repeated({"loras", "--lora FILE[:STRENGTH[:TEXT]]"},
                  "Merge a LoRA; TEXT is its strength in the text encoders", Field::Type::lora,
                  [this](const Given& given) { entries.push_back(given); });
  fields.option("--allow-unmatched", "Skip the modules of a LoRA that do not fit the model",
                allow_unmatched);
  describe_facts(fields);
}

std::vector<Lora> LoraInputs::open(const OpenOptions& reading, const Job& job) const {
  if (!alphas.empty() && alphas.size() != entries.size()) {
    job.refuse("give --lora-alpha once for each LoRA, in order; auto leaves one to its files");
  }
  std::vector<Lora> opened;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    auto [source, strengths] = entry_of(entries[i]);
    strengths.resize(2);
    opened.push_back({open_adapter(source, reading, job), strengths[0].value_or(1), strengths[1],
                      alphas.empty() ? std::nullopt : alphas[i], altered_base});
  }
  return opened;
}

Model LoraInputs::merged_into(Model model, const OpenOptions& reading, const Job& job) const {
  if (entries.empty()) return model;
  Merged merged = merge(model, open(for_another_file(reading), job), allow_unmatched, job);
  for (const MergeReport& report : merged.reports) {
    const std::string place = report.lora.empty() ? "a LoRA" : path_label(report.lora);
    job.note(fmt::format("{}: {} applied", place, counted(report.applied.size(), "module")));
    job.tell(report.notes, place);
    if (report.skipped.empty()) continue;
    job.warn(fmt::format("{}: {} skipped, such as {}: {}", place,
                         counted(report.skipped.size(), "module"),
                         quote(report.skipped.front().module), report.skipped.front().reason));
  }
  return std::move(merged.model);
}

}  // namespace weightcast::commands
