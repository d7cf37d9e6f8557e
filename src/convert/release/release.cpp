// Plans and writes a release: one model in several types.

#include "weightcast/release.h"

#include <set>

#include "convert/plan_together.h"
#include "convert/release/measured_errors.h"
#include "convert/release/names.h"
#include "core/fail.h"

namespace weightcast {

Release plan_release(const Model& model, const std::filesystem::path& output,
                     const ConvertOptions& options, const Context& context) {
  const std::vector<TypedOutput> outputs = outputs_of_release(output, options);
  // Most warnings are about the model, and would otherwise come once for each type.
  std::set<std::string> told;
  Context once = context;
  once.on_warning = [&](const std::string& message) {
    if (told.insert(message).second) context.warn(message);
  };
  Release release{.plans = plan_together(model, outputs, options, once)};
  for (const TypedOutput& each : outputs) release.types.push_back(each.type);
  return release;
}

std::vector<Summary> execute(const Release& release, const Context& context) {
  if (release.plans.empty() || release.types.size() != release.plans.size()) {
    fail<UsageError>("a release needs a type for each of its plans, and at least one");
  }
  const std::vector<Summary> summaries = execute(release.plans, context);
  try {
    record_errors(release, summaries);
  } catch (const Error& error) {
    context.warn(
        fmt::format("the files are written, but a card will lack their errors: {}", error.what()));
  }
  return summaries;
}

}  // namespace weightcast
