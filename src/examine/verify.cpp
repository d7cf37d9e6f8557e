// `verify`: opens a model strictly, reads every value, and checks it against a target if one is
// given.

#include "weightcast/verify.h"

#include <algorithm>
#include <iterator>

#include "convert/verdict.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/spelling.h"
#include "families/layouts/qkv_order.h"
#include "families/paddle_layout.h"
#include "families/side_files.h"
#include "open/open_remote.h"
#include "open/opening.h"
#include "weightcast/inspect.h"
#include "weightcast/lora.h"

namespace weightcast {
namespace {

bool is_json_for_loaders(const std::filesystem::path& path) {
  return path.extension() == ".json" &&
         (is_tokenizer_file(path.filename()) || path_text(path).ends_with("_config.json"));
}

void check_values(const Model& model, const Context& context, Verification& result) {
  result.notes = model.origin.notes;
  std::ranges::move(encodings::spelling_faults(model), std::back_inserter(result.findings));
  for (const SideFile& file : model.side_files) {
    const std::string_view obstacle = file.bytes.source().obstacle();
    if (!obstacle.empty()) {
      result.findings.emplace_back(obstacle);
    } else if (is_json_for_loaders(file.path)) {
      SideFiles{{file}}.json(file.path);  // Throws if the file is damaged.
    }
  }
  const Inspection inspection = inspect(with_stored_orientation(model), {.stats = true}, context);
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

/// A conversion puts these rows in order before its plan is judged, so only `verify` asks.
void check_qkv_order(const Target& target, const Recognition& known, Verification& result) {
  try {
    Notes unused;
    if (!with_qkv_stacked(known.model(), known.parts(), unused)) return;
    result.findings.push_back(fmt::format(
        "{} needs the rows of q, k and v stacked, and these are interleaved", target.title));
  } catch (const UsageError& unknown_order) {
    result.findings.emplace_back(unknown_order.what());
  }
}

void check_for(const Target& target, const Model& model, const Context& context,
               Verification& result) {
  const Origin& origin = model.origin;
  const Storage storage{origin.format, is_from_folder(origin) || !model.components.empty(),
                        origin.files.size() > 1, origin.stored_shapes};
  const Recognition known(model, context);
  const Verdict verdict = judge_for(target, known, storage, context);
  result.modules = verdict.modules;
  result.loaded_modules = verdict.loaded_modules;
  std::ranges::copy(verdict.obstacles, std::back_inserter(result.findings));
  check_qkv_order(target, known, result);
  for (const std::string& caution : verdict.cautions) result.notes.add(caution);
  if (!verdict.obstacles.empty() && !describe_lora(model, context)) {
    result.notes.add(fmt::format(
        "convert with --for {} repairs what can be repaired, and keeps the values", target.name));
  }
}

Verification look_at(const std::filesystem::path& path, const Target* target,
                     const OpenOptions& options, const Context& context) {
  Verification result;
  Context collecting = context;
  collecting.on_warning = [&](const std::string& message) { result.findings.push_back(message); };
  try {
    const Model model =
        Opening{.options = options, .context = collecting, .strict = true}.any(path);
    check_values(model, context, result);
    if (target != nullptr) check_for(*target, model, context, result);
  } catch (const FormatError& error) {
    result.findings.emplace_back(error.what());
  }
  return result;
}

}  // namespace

Verification verify(const std::filesystem::path& path, const OpenOptions& options,
                    const Context& context) {
  return look_at(path, nullptr, options, context);
}

Verification verify_for(std::string_view target, const std::filesystem::path& path,
                        const OpenOptions& options, const Context& context) {
  return look_at(path, &find_target(target), options, context);
}

}  // namespace weightcast
