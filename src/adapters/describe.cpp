// Summarises an adapter or embedding for `inspect`: dialect, family, ranks and trigger words.

#include <algorithm>
#include <set>

#include "adapters/naming.h"
#include "adapters/usable.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "weightcast/embedding.h"

namespace weightcast {
namespace adapters {
namespace {

/// kohya counts how often each caption tag occurs in each folder of pictures. A tag that is on
/// every picture of its folder is taken for a trigger word.
void add_constant_tags(const Metadata& metadata, std::vector<std::string>& words) {
  constexpr std::size_t most_per_folder = 3;
  const auto parsed = [&](std::string_view key) { return json_or_null(text_at(metadata, key)); };
  const Json folders = parsed("ss_dataset_dirs");
  const Json frequencies = parsed("ss_tag_frequency");
  if (!frequencies.is_object()) return;
  for (const auto& [folder, tags] : frequencies.items()) {
    if (!tags.is_object() || tags.empty()) continue;
    const Json& pictures = field_of(field_of(folders, folder), "img_count");
    const Json& least = pictures.is_number() ? pictures : *std::ranges::max_element(tags);
    std::size_t taken = 0;
    for (const auto& [tag, count] : tags.items()) {
      const std::size_t start = tag.find_first_not_of(' ');
      if (count >= least && start != std::string::npos && ++taken <= most_per_folder) {
        words.push_back(tag.substr(start));
      }
    }
  }
}

std::vector<std::string> trigger_words_of(const Model& model) {
  std::vector<std::string> words;
  for (const char* key :
       {"modelspec.trigger_phrase", "instance_prompt", "trigger_word", "trigger_words"}) {
    words.push_back(text_at(model.metadata, key));
  }
  static const Pattern bundled(R"(^bundle_emb\.([^.]+)\.)");
  for (const NamedTensor& entry : model.tensors()) {
    if (const auto found = bundled.groups_in(entry.name)) words.emplace_back(found->front());
  }
  add_constant_tags(model.metadata, words);
  std::set<std::string> seen{""};
  std::erase_if(words, [&](const std::string& word) { return !seen.insert(word).second; });
  return words;
}

void tally(const Model& model, LoraDescription& description, const Context& context) {
  Adapter adapter = read_adapter(model);
  description.dialect = adapter.dialect;
  Namer namer({&adapter, 1}, nullptr, context);
  namer.settle(adapter.patches, adapter.unknown);
  if (const Family* family = namer.main_family()) description.family = family->name;
  for (const Patch& patch : adapter.patches) {
    const std::string component(title_of(patch.owner));
    ++description.components[component];
    if (const Family* family = namer.certain_family(patch.owner)) {
      description.families[component] = family->name;
    }
    ++description.algorithms[algorithm_of(patch)];
    if (rank_of(patch.change) > 0) ++description.ranks[rank_of(patch.change)];
    if (is_factored(patch.change) && adapter.doubt.empty()) ++description.scales[patch.scale];
  }
  require_stated(adapter, false);
}

/// Any file of one tensor reads as an embedding, so this asks for a known key or CLIP's width.
bool is_surely_one(const Embedding& embedding) {
  const std::uint64_t width = embedding.vectors.front().shape().back();
  const bool has_clip_width = width == 768 || width == 1024 || width == 1280;
  return embedding.dialect == "a1111" || embedding.dialect == "kohya" ||
         (has_clip_width && embedding.token.starts_with('<'));
}

}  // namespace
}  // namespace adapters

std::optional<LoraDescription> describe_lora(const Model& model, const Context& context) {
  LoraDescription description;
  if (const auto embedding = read_embedding(model);
      embedding && adapters::is_surely_one(*embedding)) {
    description.dialect = embedding->dialect;
    description.algorithms["textual inversion"] = embedding->vectors.size();
    description.trigger_words = {embedding->token};
    return description;
  }
  if (model.origin.is_raw || !adapters::looks_like_adapter(model)) return std::nullopt;
  description.trigger_words = adapters::trigger_words_of(model);
  try {
    adapters::tally(model, description, context);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    description.problem = error.what();
  }
  return description;
}

}  // namespace weightcast
