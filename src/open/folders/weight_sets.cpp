#include "open/folders/weight_sets.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/table.h"

namespace weightcast {
namespace fs = std::filesystem;

bool WeightSet::is_variant(std::string_view variant) const {
  return !variant.empty() && name.base.ends_with(fmt::format(".{}", variant));
}

std::vector<WeightSet> weight_sets_in(const io::Files& files, const fs::path& folder) {
  std::vector<WeightSet> sets;
  for (const std::string& file : files.list(folder)) {
    const std::optional<FileName> name = parse_file_name(file);
    if (!name || file.starts_with('.') || is_training_state(file) ||
        files.is_folder(folder / path_from_text(file))) {
      continue;
    }
    const auto known = std::ranges::find_if(
        sets, [&](const WeightSet& other) { return other.name.same_set(*name); });
    const auto order = [](const FileName& each) {
      return std::pair(each.shard > 0, each.is_index);
    };
    if (known == sets.end()) {
      sets.push_back({file, *name});
    } else if (order(*name) < order(known->name)) {
      *known = {file, *name};
    }
  }
  return sets;
}

std::vector<std::string> folders_with_weights(const io::Files& files, const fs::path& folder) {
  std::vector<std::string> names = files.list(folder);
  std::erase_if(names, [&](const std::string& name) {
    const fs::path path = folder / path_from_text(name);
    return name.starts_with('.') || !files.is_folder(path) || weight_sets_in(files, path).empty();
  });
  return names;
}

void fail_no_weights(const io::Files& files, const fs::path& folder) {
  if (std::ranges::any_of(files.list(folder),
                          [](const std::string& file) { return file.ends_with(".distcp"); })) {
    fail<UnsupportedError>(
        "{} is a distributed checkpoint; merge it first with python -m "
        "torch.distributed.checkpoint.format_utils dcp_to_torch",
        path_label(folder));
  }
  const std::vector<std::string> inner = folders_with_weights(files, folder);
  fail<FormatError>("{} holds no weight file that weightcast reads{}", path_label(folder),
                    inner.empty() ? "" : "; there are some in " + quote_some(inner));
}

std::vector<WeightSet> ranked_weight_sets(const io::Files& files, const fs::path& folder,
                                          std::string_view variant, bool wants_adapter) {
  std::vector<WeightSet> sets = weight_sets_in(files, folder);
  if (sets.empty()) fail_no_weights(files, folder);
  const auto is_adapter = [](const WeightSet& set) { return set.name.is_adapter(); };
  const auto model = std::ranges::find_if(
      sets, [&](const WeightSet& set) { return set.name.has_usual_stem() && !is_adapter(set); });
  if (model != sets.end() && std::ranges::any_of(sets, is_adapter)) {
    if (!wants_adapter) {
      fail<UsageError>(
          "{} holds both a model and an adapter, which may or may not be merged into it; give the "
          "path of {}, and pass the folder to --lora if the adapter is to be applied",
          path_label(folder), quote(model->file));
    }
    std::erase_if(sets, std::not_fn(is_adapter));
  }
  const auto rank = [&](const WeightSet& set) {
    return std::tuple(!set.is_variant(variant), !set.name.has_usual_stem(),
                      !set.name.variant().empty(), format_by_extension(set.name.extension));
  };
  std::ranges::stable_sort(sets, {}, rank);
  const WeightSet& best = sets.front();
  // Under names of their own, two files are two models, whatever their formats.
  const auto is_rival = [&](const WeightSet& other) {
    if (other.name.base == best.name.base) return false;
    if (!best.name.has_usual_stem()) return other.is_variant(variant) == best.is_variant(variant);
    return rank(other) == rank(best) && other.name.variant() != best.name.variant();
  };
  if (std::ranges::any_of(sets, is_rival)) {
    std::vector<std::string> names;
    for (const WeightSet& set : sets) names.push_back(set.file);
    fail<UsageError>("{} holds several models ({}); give the file's path, or --variant",
                     path_label(folder), quote_some(names));
  }
  return sets;
}

}  // namespace weightcast
