// `transform`: the conversion that ends in memory, and writes no file.

#include "weightcast/load.h"

#include "adapters/adapter.h"
#include "convert/prepare.h"
#include "convert/withhold.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/relay.h"
#include "transforms/edit.h"

namespace weightcast {

Model transform(const Model& model, const ConvertOptions& options, const Context& context) {
  const io::AmbientContext ambient(context);
  Conversion conversion = prepare(model, options, {Sink::Kind::memory}, context);
  Notes& notes = conversion.notes;
  // No report goes with a model, so the modules that were skipped are told here.
  for (const MergeReport& report : conversion.merges) {
    if (report.skipped.empty()) continue;
    const std::string text =
        fmt::format("{}: applied {}, and skipped {}:{}", lora_label(report),
                    counted(report.applied.size(), "module"), report.skipped.size(),
                    adapters::reasons_text(report.skipped));
    options.allow_unmatched ? context.warn(text) : notes.add(text);
  }
  Model result = std::move(conversion.model);
  if (!options.unset.empty()) unset_keys(result, options.unset, notes, context);
  set_metadata(result.metadata, options.set);
  result.origin.notes = std::move(notes);
  return result;
}

}  // namespace weightcast
