#include "weightcast/verify.h"

#include "core/fail.h"
#include "core/text.h"
#include "operations/opening.h"
#include "weightcast/inspect.h"

namespace weightcast {
namespace {

void check_values(const Model& model, const Context& context, Verification& result) {
  result.notes = model.origin.notes;
  const Inspection inspection = inspect(model, {.stats = true}, context);
  for (const InspectedTensor& entry : inspection.tensors) {
    const auto find = [&](std::string_view what) {
      result.findings.push_back(fmt::format("{}: {}", tensor_label(entry.name), what));
    };
    if (const std::string_view obstacle = entry.tensor.source().obstacle(); !obstacle.empty()) {
      find(obstacle);
      continue;
    }
    if (entry.stats && entry.stats->nans > 0) find(counted(entry.stats->nans, "NaN"));
    if (entry.stats && entry.stats->infinities > 0) {
      find(counted(entry.stats->infinities, "infinite value"));
    }
    ++result.tensors;
    result.bytes += entry.tensor.stored_bytes();
  }
}

}  // namespace

Verification verify(const std::filesystem::path& path, const OpenOptions& options,
                    const Context& context) {
  Verification result;
  Context collecting = context;
  collecting.on_warning = [&](const std::string& message) { result.findings.push_back(message); };
  try {
    check_values(Opening{.options = options, .context = collecting, .strict = true}.any(path),
                 context, result);
  } catch (const FormatError& error) {
    result.findings.emplace_back(error.what());
  }
  return result;
}

}  // namespace weightcast
