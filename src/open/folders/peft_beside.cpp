#include "open/folders/peft_beside.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "adapters/factors.h"
#include "adapters/header_scales.h"
#include "adapters/merge/patched.h"
#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "families/side_files.h"
#include "io/confined.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/inputs.h"
#include "open/folders/weight_sets.h"
#include "transforms/edit.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

using adapters::Adapter;
using adapters::peft_config_file;

/// The result of `read`, or nothing if it finds a faulty file: a damaged neighbour must not keep
/// the adapter from opening.
template <typename Read>
auto if_readable(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Cancelled&) {
    throw;
  } catch (const IoError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The adapter that `open` gives, less its trainable tokens, which mean nothing without a config.
std::optional<Adapter> factors_in(const std::function<Model()>& open) {
  const auto is_no_token = [](const std::string& name) {
    return name.find(".trainable_tokens_delta") == std::string::npos;
  };
  return if_readable([&] { return adapters::read_adapter(filter(open(), is_no_token)); });
}

/// Compares only one layer, since no two runs of training end with the same change to it.
bool is_copy_of(const Adapter& adapter, const Adapter& other) {
  const auto is_factored = [](const auto& patch) { return adapters::is_factored(patch.change); };
  const auto ours = std::ranges::find_if(adapter.patches, is_factored);
  return ours != adapter.patches.end() &&
         std::ranges::any_of(other.patches, [&](const adapters::Patch& theirs) {
           return theirs.module == ours->module && is_factored(theirs) &&
                  adapters::look_alike(adapters::values_of(ours->change),
                                       adapters::values_of(theirs.change));
         });
}

/// Whether the config, which describes the adapter at `place`, may be that of another file there.
bool has_other_owner(const Opening& opening, const fs::path& place, const Adapter& adapter,
                     const adapters::PeftConfig& config) {
  const io::Ambient<io::JobInputs> no_inputs(nullptr);  // A neighbour may be the job's output.
  std::vector<WeightSet> sets = weight_sets_in(opening.files, io::parent_of(place));
  const auto is_pefts = [](const WeightSet& set) { return set.name.is_adapter(); };
  if (std::ranges::any_of(sets, is_pefts)) std::erase_if(sets, std::not_fn(is_pefts));
  return std::ranges::any_of(sets, [&](const WeightSet& set) {
    if (path_from_text(set.file) == place.filename()) return false;
    const std::optional<Adapter> other =
        factors_in([&] { return opening.file(place.parent_path() / path_from_text(set.file)); });
    if (!other) return is_pefts(set);
    const bool needs_it = other->peft_config.is_null() && config.describes(*other);
    return (is_pefts(set) || needs_it) && !is_copy_of(adapter, *other);
  });
}

void take_files_beside(const io::Files& files, const fs::path& place, Model& stored) {
  const io::ConfinedFiles around(files, place.parent_path(), place);
  for (const std::string& name : files.list(io::parent_of(place))) {
    const fs::path file = place.parent_path() / path_from_text(name);
    if (name == peft_config_file || (is_tokenizer_file(file.filename()) && files.is_file(file))) {
      stored.side_files.push_back({file.filename(), byte_tensor(around.open_lazily(file))});
    }
  }
}

/// Whether the model is an adapter that has neither alphas nor a config in its own file.
bool lacks_its_scale(const Model& model) {
  const auto is_alpha = [](const NamedTensor& entry) { return entry.name.ends_with(".alpha"); };
  return !model.metadata.contains(adapters::peft_config_key) &&
         adapters::looks_like_adapter(model) && std::ranges::none_of(model.tensors(), is_alpha);
}

}  // namespace

void add_peft_files(const Opening& opening, const fs::path& path, Model& stored) {
  if (opening.options.raw) return;
  const io::Files& files = opening.files;
  std::vector<fs::path> places = io::places_linked_from(path);
  std::erase_if(places, [&](const fs::path& place) {
    return !files.exists(place.parent_path() / peft_config_file);
  });
  for (const fs::path& place : places) {
    if (place.stem() == adapters::peft_weights_stem) return take_files_beside(files, place, stored);
  }
  if (places.empty() || !lacks_its_scale(stored)) return;

  // Under another name, the file may lie in a folder of many adapters, beside another's config.
  const std::optional<Adapter> adapter = factors_in([&] { return stored; });
  if (!adapter) return;
  bool is_contested = false;
  for (const fs::path& place : places | std::views::reverse) {
    const io::ConfinedFiles around(files, place.parent_path(), place);
    const std::optional<adapters::PeftConfig> config = if_readable([&] {
      return adapters::PeftConfig(around.read_text(place.parent_path() / peft_config_file), "");
    });
    if (!config || !config->describes(*adapter)) continue;
    if (!has_other_owner(opening, place, *adapter, *config)) {
      return take_files_beside(files, place, stored);
    }
    is_contested = true;
  }
  // Only PEFT's scale is unknown without the config; other dialects have a convention to fall back
  // on.
  if (is_contested && adapter->dialect == "peft") {
    stored.metadata[std::string(adapters::unknown_scale_key)] =
        fmt::format("the {} beside it may be another file's", peft_config_file);
  }
}

}  // namespace weightcast
