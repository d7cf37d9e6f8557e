#include "families/layouts/encoders.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include <fmt/format.h>
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "families/layouts/rewriter.h"
#include "families/llamacpp/tekken.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

/// Null unless the model is one text model, and is neither part of a pipeline nor a mere relative.
const Part* lone_encoder(const Model& model, const std::vector<Part>& parts) {
  const bool is_alone = parts.size() == 1 && model.components.empty() &&
                        parts.front().prefix.empty() && !parts.front().is_relative();
  return is_alone && parts.front().family->purpose == Purpose::text ? &parts.front() : nullptr;
}

struct TokenizerSource {
  std::string_view tensor;
  const char* file;
  /// Turns the file's text into the tensor's; null if they are the same.
  std::string (*convert)(std::string_view) = nullptr;
};

constexpr auto tokenizer_sources = std::to_array<TokenizerSource>({
    {"spiece_model", "spiece.model"},
    {"spiece_model", "tokenizer.model"},
    {"tekken_model", "tekken.json"},
    {"tekken_model", "tokenizer.json", llamacpp::tekken_from_tokenizer},
    {"tokenizer_json", "tokenizer.json"},
});

struct MissingTokenizer {
  std::string tensor;
  /// Where a pipeline keeps the tokenizer's files.
  std::string folder;
};

std::optional<MissingTokenizer> missing_tokenizer(const Model& model,
                                                  const std::vector<Part>& parts) {
  // ComfyUI's checkpoint loader hands the tokenizer what lies under this prefix.
  const std::string encoders = "text_encoders.";
  for (const Part& part : parts) {
    const bool is_bundled = part.slot != nullptr && part.prefix.starts_with(encoders);
    if (!is_bundled && &part != lone_encoder(model, parts)) continue;
    const Json name = Facts(*part.family, model, {}, part.prefix)(part.family->tokenizer_tensor);
    if (!name.is_string()) continue;
    const std::string tensor = (is_bundled ? encoders : "") + name.get<std::string>();
    if (model.find(tensor) != nullptr) continue;
    return MissingTokenizer{tensor, is_bundled ? tokenizer_of(part.component) : "tokenizer"};
  }
  return std::nullopt;
}

}  // namespace

bool respell(Model& model, const std::vector<Part>& parts, bool for_folder, Notes& notes) {
  const Part* part = lone_encoder(model, parts);
  if (part == nullptr || part->naming->name == "llamacpp") return false;
  const Facts facts(*part->family, model);
  std::vector<Rename> renames;
  for (const auto& [container, rows] : part->family->respell) {
    if (container != "any" && container != (for_folder ? "folder" : "file")) continue;
    for (const auto& [from, formula] : rows) {
      if (const Json to = facts(formula); to.is_string()) renames.push_back({from, to});
    }
  }
  if (renames.empty()) return false;
  const Model whole = extract(model, parts, *part);
  // Rows are for several ways of saving the model, so no warning is wanted for those that miss.
  Model result = rename(whole, renames, {});
  const auto names = &NamedTensor::name;
  if (std::ranges::equal(result.tensors(), whole.tensors(), {}, names, names)) return false;
  notes.add(fmt::format("gave {} the names that {} loads", part->family->title,
                        for_folder ? "transformers" : "ComfyUI"));
  model = std::move(result);
  return true;
}

std::string missing_tokenizer_tensor(const Model& model, const std::vector<Part>& parts) {
  return missing_tokenizer(model, parts).value_or(MissingTokenizer()).tensor;
}

void add_tokenizer_tensor(Model& model, const std::vector<Part>& parts, const SideFiles& like,
                          const SideFiles& source) {
  const std::optional<MissingTokenizer> missing = missing_tokenizer(model, parts);
  if (!missing) return;
  for (const SideFiles& files :
       {like, like.in(missing->folder), SideFiles{model.side_files}, source.in(missing->folder)}) {
    for (const TokenizerSource& each : tokenizer_sources) {
      const auto text =
          missing->tensor.ends_with(each.tensor) ? files.text(each.file) : std::nullopt;
      if (!text) continue;
      return model.add(missing->tensor,
                       byte_tensor(each.convert != nullptr ? each.convert(*text) : *text));
    }
  }
}

}  // namespace weightcast
