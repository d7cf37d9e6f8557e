// `weightcast inspect`: prints a model's overview, metadata, types and tensors.

#include <fmt/format.h>

#include <algorithm>

#include <fmt/ranges.h>
#include "commands/option_table.h"
#include "commands/reports/text.h"
#include "commands/source.h"
#include "commands/verb_table.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

std::string family_text(const Recognised& model) {
  return fmt::format("{} ({} names)", model.title, model.naming);
}

/// Adds a row for each folder of a pipeline, or for each model that was found in a checkpoint.
void add_components(const Inspection& inspection, Table& table) {
  const auto add = [&](const std::string& name, const std::string& prefix) {
    Tally tally;
    for (const InspectedTensor& entry : inspection.tensors) {
      if (entry.name.starts_with(prefix)) tally.add(entry.tensor);
    }
    const auto found = std::ranges::find(inspection.recognised, name, &Recognised::component);
    table.add(
        {"component",
         fmt::format("{}: {}, {}{}", name, counted(tally.parameters, "parameter"),
                     size_text(tally.bytes),
                     found == inspection.recognised.end() ? "" : ", " + family_text(*found))});
  };
  for (const Component& component : inspection.components) {
    add(component.name, component.name + "/");
  }
  const bool is_one_model = inspection.main && inspection.recognised.size() == 1;
  if (!inspection.components.empty() || is_one_model) return;
  for (const Recognised& model : inspection.recognised) add(model.component, model.prefix);
}

/// Adds what the file is, where ComfyUI looks for it, and which other models it needs.
void add_family(const Inspection& inspection, Table& table) {
  if (inspection.lora) {
    add_description(*inspection.lora, table);
  } else {
    table.add({"family", inspection.main ? family_text(*inspection.main) : "unknown"});
  }
  for (const Recognised& model : inspection.recognised) {
    if (model.unknown_tensors.empty()) continue;
    table.add({"unlike " + model.relative_of, "it has " + quote_some(model.unknown_tensors)});
  }
  if (!inspection.comfyui_folder.empty()) {
    table.add({"ComfyUI", "models/" + inspection.comfyui_folder});
  }
  if (!inspection.main) return;
  for (const auto& [folder, models] : inspection.main->companions) {
    table.add({"runs with", fmt::format("{} (models/{})", fmt::join(models, ", "), folder)});
  }
}

std::string overview(const Inspection& inspection) {
  Table table("<<");
  const std::size_t files = inspection.origin.files.size();
  table.add(
      {"format", inspection.origin.format + (files > 1 ? ", in " + counted(files, "file") : "")});
  add_family(inspection, table);
  const Export& exported = inspection.exported;
  if (!exported.task.empty()) table.add({"task", exported.task});
  if (!exported.optimum_class.empty()) table.add({"optimum", exported.optimum_class});
  table.add({"tensors", with_commas(inspection.total.tensors)});
  const std::uint64_t tied = inspection.tied.parameters;
  table.add(
      {"parameters", with_commas(inspection.total.parameters) +
                         (tied > 0 ? fmt::format(" ({} in tied copies)", with_commas(tied)) : "")});
  table.add({"size", size_text(inspection.total.bytes)});
  if (inspection.config) table.add({"config", "config.json, shown by --json"});
  add_components(inspection, table);
  for (const std::string& note : inspection.origin.notes) table.add({"note", note});
  return table.text();
}

std::string abridged(const Value& value) {
  constexpr std::size_t longest = 72;
  // Spelling out a whole vocabulary would take longer than reading it.
  const auto start_of = []<typename T>(const T& held) -> Value {
    if constexpr (requires { held.size(); } && !std::same_as<T, std::string>) {
      if (held.size() > longest) return T(held.begin(), held.begin() + longest);
    }
    return held;
  };
  std::string text = to_text(std::visit(start_of, value));
  if (text.size() <= longest) return text;
  std::size_t end = longest;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Do not cut a UTF-8 character.
  const auto length = []<typename T>(const T& held) -> std::string {
    if constexpr (requires { held.size(); }) {
      return counted(held.size(), std::same_as<T, std::string> ? "byte" : "item");
    }
    return "";
  };
  return fmt::format("{}... ({})", text.substr(0, end), std::visit(length, value));
}

std::string metadata_table(const Metadata& metadata) {
  Table table("<<");
  for (const auto& [key, value] : metadata) table.add({"  " + key, abridged(value)});
  return metadata.empty() ? "" : "\nmetadata\n" + table.text();
}

std::string globals_table(const std::set<std::string>& globals) {
  Table table("<<");
  for (const std::string& name : globals) {
    table.add({"  " + name, could_run_code(name) ? "could run code under torch.load" : ""});
  }
  return globals.empty() ? ""
                         : "\npickle globals (named by the file; none was run)\n" + table.text();
}

std::string detail_table(const Inspection& inspection, const InspectOptions& options) {
  Table table(options.stats ? "<<<>>>>>><" : "<<<<");
  std::vector<std::string> heading{"name", "type", "shape"};
  if (options.stats) heading.insert(heading.end(), {"min", "max", "mean", "std", "NaN", "inf"});
  if (options.hash) heading.emplace_back("sha256");
  table.add(heading);
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;
  for (const InspectedTensor& entry : inspection.tensors) {
    std::vector<std::string> row{entry.name, std::string(entry.tensor.stored_type()),
                                 shape_text(entry.tensor.shape())};
    if (entry.stats) {
      const Stats stats = *entry.stats;
      for (const double number : {stats.min, stats.max, stats.mean, stats.deviation}) {
        row.push_back(fmt::format("{:.4g}", number));
      }
      row.insert(row.end(), {with_commas(stats.nans), with_commas(stats.infinities)});
      nans += stats.nans;
      infinities += stats.infinities;
    }
    row.resize(heading.size(), "-");
    row.back() = entry.sha256.value_or(row.back());
    table.add(std::move(row));
  }
  return table.text() + (options.stats ? fmt::format("\n{} and {} in all\n", counted(nans, "NaN"),
                                                     counted(infinities, "infinite value"))
                                       : "");
}

void warn_of_unreadable(const Inspection& inspection, const Job& job) {
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const InspectedTensor& entry : inspection.tensors) {
    if (!entry.tensor.source().obstacle().empty()) {
      by_reason[entry.tensor.source().obstacle()].push_back(entry.name);
    }
  }
  for (const auto& [reason, names] : by_reason) {
    job.warn(fmt::format("cannot read {}: {}", quote_some(names), reason));
  }
}

std::string inspection_text(const Inspection& inspection, const InspectOptions& options) {
  std::string text = overview(inspection) + graphs_text(inspection.exported) +
                     metadata_table(inspection.metadata) + globals_table(inspection.origin.globals);
  if (inspection.tensors.empty()) return text;
  const bool in_detail = options.hash || options.stats;
  return text + "\n" + type_table(inspection.types) + "\n" +
         (in_detail ? detail_table(inspection, options) : tensor_tree(inspection.tensors));
}

struct InspectRequest final : Request {
  Source source;
  InspectOptions options;
  OpenOptions reading;

  void describe(Fields& fields) override {
    fields.option({"source", "MODEL"}, model_help, source);
    fields.option("--prefix TEXT", "Only the tensors whose names start with this", options.prefix);
    fields.option("--hash", "Add each tensor's SHA-256", options.hash);
    fields.option("--stats", "Add range, mean, deviation, and NaN and infinity counts",
                  options.stats);
    fields.examples = {"inspect model.safetensors",
                       "inspect sd15.ckpt --prefix model.diffusion_model. --stats"};
    describe_reading(fields, reading);
  }

  Outcome run(const Job& job) override {
    const Inspection inspection = inspect(open_source(source, reading, job), options, job);
    warn_of_unreadable(inspection, job);
    return {job.wants_json ? to_json(inspection) : inspection_text(inspection, options)};
  }
};

}  // namespace

std::unique_ptr<Request> inspect_request() { return std::make_unique<InspectRequest>(); }

}  // namespace weightcast::commands
