#include "families/layouts/rewriter.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/config.h"
#include "families/layouts/missing_layers.h"
#include "families/layouts/single_file.h"
#include "families/layouts/translate.h"
#include "families/llamacpp/hyperparameters.h"
#include "families/llamacpp/rope.h"
#include "families/llamacpp/vocabulary.h"
#include "transforms/constant.h"
#include "transforms/edit.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

bool is_llamacpp(const Naming* naming) { return naming != nullptr && naming->name == "llamacpp"; }

Tensor identity(std::uint64_t size, DType dtype) {
  const Tensor matrix = identity_matrix(size);
  return info(dtype).kind == Kind::floating ? recode(matrix, dtype) : matrix;
}

/// A config is worked out by counting blocks, and would pass a damaged model off as a smaller one.
void require_all_layers(const Model& model, const std::vector<Part>& parts, const Part& part) {
  const Strings missing = missing_layers(model, parts, part);
  if (missing.empty()) return;
  fail<UsageError>(
      "the {} lacks {}, so no config describes it; get the whole model, or pass --layout keep",
      printable(part.component), quote_some(missing));
}

/// Keeps a config's text as its author wrote it, unless the weights contradict it.
void set_config(Model& model, const Config& config, const Part& part, bool is_borrowed,
                Notes& notes) {
  for (const std::string& key : part.family->defining) {
    if (is_borrowed && std::ranges::count(config.corrected, key) > 0) {
      fail<UsageError>("the {} of --like is another kind of model: the weights contradict its {}",
                       printable(part.component), key);
    }
  }
  if (model.config && config.corrected.empty()) return;
  model.config = dump_json(config.values, 2) + "\n";
  note_guesses(config, part.component, notes);
}

}  // namespace

Model Rewriter::in_naming(const Part& part, Side side) const {
  if (part.is_relative()) return unchanged_relative(part, side);
  if (side == Side::huggingface) return for_hub(part);
  return is_llamacpp(part.family->naming(side)) ? for_llamacpp(part) : for_original(part);
}

Model Rewriter::for_original(const Part& part) const {
  const Family& family = *part.family;
  const Json given = known(part);
  Model result = taken(part);
  Part named = part;
  // The way through diffusers' names leads to the first of several original spellings.
  if (is_true(Facts(family, result)(family.single_file.respell))) {
    result = translated(result, part, given, Side::huggingface);
    named.naming = family.naming(Side::huggingface);
  }
  result = translated(result, named, given, Side::native);
  add_settings(family, given, part.side() == Side::native, result);
  // With diffusers' config beside native names, diffusers would load the folder and find no
  // weights.
  if (for_folder && part.side() != Side::native) result.config.reset();
  return result;
}

Model Rewriter::unchanged_relative(const Part& part, Side side) const {
  Model result = extract(model, parts, part);
  const bool lacks_config = for_folder && side == Side::huggingface && !result.config;
  if (side == part.side() && !lacks_config) return result;
  fail<UnsupportedError>(
      "the {} is a relative of {} with further weights, such as {}, so weightcast cannot {}; "
      "describe it with --family FILE, or {}",
      printable(part.component), part.family->title, quote(part.strangers.front()),
      side == part.side() ? "work out its config" : "rename it", how_to_keep_names(part));
}

std::string Rewriter::how_to_keep_names(const Part& part) const {
  const bool must_pick = !for_folder && !model.components.empty();
  return fmt::format("pass --layout keep{}{}",
                     must_pick ? " --component " + printable(part.component) : "",
                     is_for_a_program ? " and leave out --for" : "");
}

Model Rewriter::taken(const Part& part) const {
  Model result = extract(model, parts, part);
  if (!without_decoder) return result;
  const Pattern decoder = Pattern::any_glob(part.family->decoder);
  const std::size_t before = result.tensors().size();
  result = filter(result, [&](const std::string& name) { return !decoder.found_in(name); });
  if (result.tensors().size() < before) {
    notes.add("left out the decoder, since a diffusion program runs only the encoder");
  }
  return result;
}

Model Rewriter::translated(const Model& source, const Part& part, const Json& known,
                           Side to) const {
  if (part.side() == to) return source;
  const Family& family = *part.family;
  const NameMap map(Facts(family, source, known));
  const std::string& naming = family.naming(to)->name;
  if (map.empty()) {
    fail<UnsupportedError>("weightcast has no table from the {} names of {} to the {} ones",
                           part.naming->name, family.title, naming);
  }
  Translation result = translate(source, family, map, to);
  Strings weights;
  for (const std::string& name : result.unknown) {
    (is_weight({name, source.at(name)}) ? weights : result.dropped).push_back(name);
  }
  if (!weights.empty()) {
    fail<UnsupportedError>(
        "the table for {} has no {} name for {}; extend it with --family FILE, or {}", family.title,
        naming, quote_some(weights), how_to_keep_names(part));
  }
  std::erase(result.dropped, llamacpp::rope_tensor);
  notes.add(fmt::format(
      "{}: changed {}'s {} names to the {} ones{}", printable(part.component), family.title,
      part.naming->name, naming,
      result.dropped.empty() ? "" : ", which have no use for " + quote_some(result.dropped)));
  return std::move(result.model);
}

Model Rewriter::for_hub(const Part& part) const {
  const Model source = taken(part);
  Json given = known(part);
  Model result = translated(source, part, given, Side::huggingface);
  fit_to_slot(result, part);
  const bool is_unchanged =
      part.side() == Side::huggingface && result.tensors().size() == source.tensors().size();
  // A relative of the family, as SVD's UNet is of SD's, has its names and a class of its own.
  const bool is_relative = is_unchanged && !folder_like(part) && given.contains("_class_name") &&
                           (parts.size() == 1 || !model.components.empty());
  const bool is_of_other_code = !is_relative && !is_config_for(given, Facts(*part.family, result));
  if (is_of_other_code && (for_folder || part.side() != Side::huggingface)) result.config.reset();
  if (!for_folder) return result;

  if (is_of_other_code) given = nullptr;
  if (folder_like(part)) result.config.reset();
  const Json stated = part.side() == Side::native ? settings_in(*part.family, source) : Json();
  for (const auto& [key, value] : stated.items()) {
    if (std::exchange(given[key], value) != value) result.config.reset();
  }
  if (!result.config || (!is_unchanged && !part.family->config.is_null())) {
    require_all_layers(model, parts, part);
    Config config = derive_config(Facts(*part.family, result, given, "", part.slot), true);
    if (is_llamacpp(part.naming) && !result.config && !folder_like(part)) {
      const Json scaling = llamacpp::read_rope_scaling(source, config.values);
      if (!scaling.is_null()) config.values["rope_scaling"] = scaling;
    }
    set_config(result, config, part, folder_like(part).has_value(), notes);
  }
  if (part.family->purpose == Purpose::text && parts.size() == 1) add_tokenizer_files(result, part);
  llamacpp::erase_description(result.metadata);
  return result;
}

void Rewriter::fit_to_slot(Model& result, const Part& part) const {
  if (part.slot == nullptr || !for_folder) return;
  const Pattern unused = Pattern::any_glob(part.slot->unused);
  std::vector<std::string> left_out;
  result = filter(result, [&](const std::string& name) {
    if (unused.found_in(name)) left_out.push_back(name);
    return !unused.found_in(name);
  });
  if (!left_out.empty()) {
    notes.add(fmt::format("{}: left out what this pipeline never runs: {}", part.component,
                          quote_some(left_out)));
  }
  for (const std::string& name : part.slot->identity) {
    constexpr std::uint64_t widest = 8192;
    const Tensor* embedding = result.find(part.family->naming(Side::huggingface)->anchor);
    if (result.find(name) != nullptr || embedding == nullptr || embedding->shape().size() != 2 ||
        embedding->shape()[1] > widest) {
      continue;
    }
    result.add(name, identity(embedding->shape()[1], embedding->dtype()));
    notes.add(fmt::format("{}: assumed that {}, which the file lacks, is the identity",
                          part.component, quote(name)));
  }
}

void Rewriter::add_tokenizer_files(Model& result, const Part& part) const {
  const auto add = [&](const std::vector<SideFile>& files) {
    result.side_files.insert(result.side_files.end(), files.begin(), files.end());
  };
  const auto has_tokenizer = [&] {
    return std::ranges::any_of(result.side_files, is_tokenizer_file, &SideFile::path);
  };
  if (!has_tokenizer()) add(tokenizer_like(part).files);
  if (has_tokenizer() || !result.metadata.contains(llamacpp::tokenizer_key("model"))) return;
  try {
    add(llamacpp::tokenizer_files(result.metadata));
  } catch (const UnsupportedError& error) {
    notes.add(
        fmt::format("left out the tokenizer, as {}; --like FOLDER supplies one", error.what()));
  }
}

Model Rewriter::for_llamacpp(const Part& part) const {
  const bool crosses = part.side() == Side::huggingface;
  const Model source = taken(part);
  const Json given = known(part);
  Notes unheard;
  const Model in_hub_names =
      Rewriter{model, parts, like, unheard}.translated(source, part, given, Side::huggingface);
  const Facts facts(*part.family, in_hub_names, given);
  require_all_layers(model, parts, part);
  const Config config = derive_config(facts);

  const NameMap map(facts);
  Model result =
      filter(translated(source, part, given, Side::native), [&](const std::string& name) {
        return name == llamacpp::rope_tensor || map.find(Side::native, name);
      });
  if (!crosses && result.tensors().size() < source.tensors().size()) {
    notes.add("left out tensors that llama.cpp computes itself, and would refuse");
  }
  if (folder_like(part)) result.config.reset();
  if (crosses || result.config) {
    set_config(result, config, part, folder_like(part).has_value(), notes);
  } else {
    note_guesses(config, part.component, notes);
  }

  Metadata& metadata = result.metadata;
  const std::string architecture = architecture_of(facts);
  // T5 without its decoder is another architecture, with keys of its own.
  const std::string former = text_at(metadata, llamacpp::architecture_key) + ".";
  if (former != architecture + ".") {
    std::erase_if(metadata, [&](const auto& entry) { return entry.first.starts_with(former); });
  }
  metadata[llamacpp::architecture_key] = architecture;
  // transformers tells UMT5 from T5 only by general.name.
  if (lowercase(text_at(metadata, "general.name")).find(part.family->name) == std::string::npos &&
      (!metadata.contains("general.name") || part.family->name == "umt5")) {
    metadata["general.name"] = part.family->title;
  }
  llamacpp::write_hyperparameters(facts, config.values, crosses, metadata);
  if (crosses) llamacpp::write_rope_scaling(config.values, result);

  SideFiles files = tokenizer_like(part);
  if (files.files.empty()) files.files = source.side_files;
  const Json& rows = field_of(config.values, "vocab_size");
  const Metadata tokenizer = llamacpp::tokenizer_metadata(
      files, source, rows.is_number_unsigned() ? rows.get<std::uint64_t>() : 0, config.values);
  for (const auto& [key, value] : tokenizer) metadata[key] = value;
  if (!metadata.contains(llamacpp::tokenizer_key("model"))) {
    notes.add("found no tokenizer to put in the file; --like FOLDER supplies one");
  }
  return result;
}

std::optional<std::string> Rewriter::folder_like(const Part& part) const {
  const Facts facts(*part.family, model, {}, part.prefix);
  std::vector<std::string> folders{part.component};
  if (parts.size() == 1) {
    folders.emplace_back();
    for (const SideFile& file : like.files) folders.push_back(path_text(file.path.parent_path()));
  }
  const auto found = std::ranges::find_if(folders, [&](const std::string& folder) {
    return is_config_of_kind(like.json(path_from_text(folder) / "config.json"), facts);
  });
  return found == folders.end() ? std::nullopt : std::optional(*found);
}

Json Rewriter::known(const Part& part) const {
  const std::optional<std::string> folder = folder_like(part);
  Json own = known_config(model, part);
  // A text model's own config is never a guess, and the order of its rows depends on it.
  const bool own_counts = is_llamacpp(part.family->naming(Side::native)) && own.is_object();
  if (!folder || (own_counts && own.contains("model_type"))) return own;
  Json borrowed = llamacpp::flat_config(like.json(path_from_text(*folder) / "config.json"));
  if (own_counts) borrowed.update(own);
  return borrowed;
}

SideFiles Rewriter::tokenizer_like(const Part& part) const {
  if (like.text("model_index.json")) return like.in(tokenizer_of(folder_like(part).value_or("")));
  SideFiles files = like;
  std::erase_if(files.files, [](const SideFile& file) { return !is_tokenizer_file(file.path); });
  return files;
}

std::string tokenizer_of(std::string_view component) {
  constexpr std::string_view stem = "text_encoder";
  return component.starts_with(stem) ? "tokenizer" + std::string(component.substr(stem.size()))
                                     : "";
}

}  // namespace weightcast
