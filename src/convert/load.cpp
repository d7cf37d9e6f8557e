// `transform`: applies the options of a conversion to a model lazily, without writing a file.

#include "weightcast/load.h"

#include "adapters/adapter.h"
#include "convert/arrange.h"
#include "convert/withhold.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/relay.h"
#include "quantize/retype.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// Merges the LoRAs. `transform` returns only a model, so the merge reports become notes and
/// warnings.
Model with_loras(const Model& model, const ConvertOptions& options, std::vector<std::string>& notes,
                 const Context& context) {
  Merged merged = merge(model, options.loras, options.allow_unmatched, context);
  for (const MergeReport& report : merged.reports) {
    const std::string label = report.lora.empty() ? "the LoRA" : path_label(report.lora);
    for (const std::string& note : report.notes) {
      notes.push_back(fmt::format("{}: {}", label, note));
    }
    if (report.skipped.empty()) continue;
    const std::string text = fmt::format(
        "{}: applied {}, and skipped {}:{}", label, counted(report.applied.size(), "module"),
        report.skipped.size(), adapters::reasons_text(report.skipped));
    options.allow_unmatched ? context.warn(text) : notes.push_back(text);
  }
  return std::move(merged.model);
}

Model arranged(const Model& model, const ConvertOptions& options, std::vector<std::string>& notes,
               const Context& context) {
  const auto in = [&](Container container) {
    std::vector<std::string> more;
    Model result = arrange(model, options, container, container == Container::folder, more, context)
                       .model.value_or(model);
    notes.insert(notes.end(), more.begin(), more.end());
    return result;
  };
  const std::string layout = lowercase(options.layout);
  if (layout != "diffusers" && layout != "transformers") return in(Container::file);
  try {
    return in(Container::folder);
  } catch (const UsageError&) {
    // A folder needs a config, which may be all that is lacking. Any other fault throws again.
    return in(Container::file);
  } catch (const UnsupportedError&) {
    return in(Container::file);
  }
}

}  // namespace

Model transform(const Model& model, const ConvertOptions& options, const Context& context) {
  static const Writer holds_all{.holds = [](DType /*any*/) { return true; },
                                .holds_encodings = true};
  static const Format memory{.name = "memory", .writer = &holds_all};
  if (options.size > 0 || !options.target.empty()) {
    fail<UsageError>(
        "`size` and `target` describe a file, so they need `convert` and not `transform`");
  }
  const io::AmbientContext ambient(context);
  std::vector<std::string> notes = model.origin.notes;
  Model result = options.loras.empty() ? model : with_loras(model, options, notes, context);
  if (!options.include.empty() || !options.exclude.empty()) {
    result = select(result, options.include, options.exclude, context);
  }
  if (!options.layout.empty()) result = arranged(result, options, notes, context);
  if (!options.renames.empty()) result = rename(result, options.renames, context);
  if (!options.type.empty() || !options.rules.empty() || options.clamp) {
    result = retype(result, memory, options, nullptr, nullptr, notes, context).model;
  }
  if (!options.unset.empty()) unset_keys(result, options.unset, notes, context);
  set_metadata(result.metadata, options.set);
  result.origin.notes = std::move(notes);
  return result;
}

}  // namespace weightcast
