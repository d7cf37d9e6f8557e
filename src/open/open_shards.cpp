// Opens a sharded model, by its index or by the numbers in its file names.

#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "formats/gguf/gguf.h"
#include "formats/impostors.h"
#include "formats/table.h"
#include "io/confined.h"
#include "open/folders/file_names.h"
#include "open/opening.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// From tensor name to file name.
using WeightMap = std::map<std::string, std::string>;

/// Nothing if the file is not an index.
std::optional<WeightMap> read_index(const io::Files& files, const fs::path& path) {
  static const Pattern json_start(R"re(^(\xEF\xBB\xBF)?\s*\{\s*"(metadata|weight_map)")re");
  const std::string head = head_of(*files.open(path));
  const auto name = parse_file_name(path_text(path.filename()));
  const bool named_as_one = name && name->is_index;
  // Dropping the zeros of UTF-16 text leaves enough ASCII for the pattern to match.
  std::string narrow = head;
  if (is_utf16(head)) std::erase_if(narrow, [](char c) { return c == 0 || (c & 0x80) != 0; });
  if (!json_start.found_in(narrow) && !named_as_one) return std::nullopt;
  if (!is_utf16(head) && format_by_content(head) != nullptr) return std::nullopt;

  const std::string text = files.read_text(path);
  return located(path_label(path), [&] {
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string::npos || text[first] != '{') reject_impostor(head);
    const Json index = parse_python_json(text);
    const auto map = index.find("weight_map");
    if (map == index.end() || !map->is_object() || map->empty()) {
      fail<FormatError>("the index has no weight_map");
    }
    WeightMap weights;
    for (const auto& [tensor, file] : map->items()) {
      if (!file.is_string() || !io::stays_in_folder(file.get_ref<const std::string&>())) {
        fail<FormatError>("{}: its shard {} is not a file inside the model's folder",
                          tensor_label(tensor), printable(dump_json(file)));
      }
      weights.emplace(tensor, file);
    }
    return weights;
  });
}

std::optional<std::uint64_t> number_in(const Model& model, std::string_view key) {
  const auto found = model.metadata.find(key);
  if (found == model.metadata.end()) return std::nullopt;
  return std::visit(
      []<typename T>(const T& value) -> std::optional<std::uint64_t> {
        if constexpr (std::is_integral_v<T>) return static_cast<std::uint64_t>(value);
        return std::nullopt;
      },
      found->second);
}

void expect_number(const Model& model, std::string_view key, std::uint64_t expected,
                   const fs::path& path) {
  const std::uint64_t found = number_in(model, key).value_or(expected);
  if (found != expected) {
    fail<FormatError>(
        "{}: its {} is {}, not {}; a part of this split model is missing, renamed or from another",
        path_label(path), key, found, expected);
  }
}

/// Adds a shard's tensors, and whatever else it knows that the others did not.
void merge(Model& whole, Model shard, const std::function<bool(const NamedTensor&)>& belongs) {
  const fs::path& path = shard.origin.files.front();
  if (whole.origin.files.empty()) whole.origin.format = shard.origin.format;
  if (whole.origin.format != shard.origin.format) {
    fail<FormatError>("{} is {}, but the other shards are {}", path_label(path),
                      shard.origin.format, whole.origin.format);
  }
  whole.origin.files.push_back(path);
  whole.origin.globals.merge(shard.origin.globals);
  whole.metadata.merge(shard.metadata);
  located(path_label(path), [&] {
    for (const NamedTensor& entry : shard.tensors()) {
      if (belongs(entry)) whole.add(entry);
    }
  });
}

Model open_shard(const Opening& opening, const fs::path& path, const fs::path& asked) {
  if (!opening.files.is_file(path)) {
    fail<FormatError>("{}: its shard {} is missing", path_label(asked), path_label(path));
  }
  // A shard is a flat state dict, in which the index's names must be found as they are.
  OpenOptions options = opening.options;
  options.root = "";
  return Opening{options, opening.context, opening.strict, false, opening.files}.file(path);
}

/// Refuses two different tensors under one name, since some loaders go by the index and others take
/// the last copy that they find.
void require_same_copy(const Tensor& earlier, const NamedTensor& later) {
  const Tensor& copy = later.tensor;
  if (earlier.dtype() == copy.dtype() && earlier.shape() == copy.shape() &&
      earlier.read_all() == copy.read_all()) {
    return;
  }
  fail<FormatError>(
      "it has other values for {} than an earlier shard, and loaders disagree on "
      "which to take; convert it with --raw and --exclude to drop its copy",
      tensor_label(later.name));
}

Model open_indexed(const Opening& opening, const fs::path& index, const WeightMap& weights) {
  std::set<std::string> files;
  for (const auto& [tensor, file] : weights) files.insert(file);
  const io::ConfinedFiles around(opening.files, index.parent_path(), index);
  Model whole;
  std::vector<std::string> unlisted;
  for (const std::string& file : files) {
    merge(whole,
          open_shard(opening.among(around), index.parent_path() / path_from_text(file), index),
          [&](const NamedTensor& entry) {
            const auto listed = weights.find(entry.name);
            if (listed != weights.end() && listed->second == file) return true;
            unlisted.push_back(entry.name);
            const Tensor* earlier = whole.find(entry.name);
            if (earlier != nullptr) require_same_copy(*earlier, entry);
            return listed == weights.end() && earlier == nullptr;
          });
  }
  for (const auto& [tensor, file] : weights) {
    if (whole.find(tensor) == nullptr) {
      fail<FormatError>("{}: {} is missing from its shard {}", path_label(index),
                        tensor_label(tensor), quote(file));
    }
  }
  if (!unlisted.empty()) {
    opening.context.warn(
        fmt::format("{}: shards hold tensors that the index does not list for them: {}",
                    path_label(index), quote_some(unlisted)));
  }
  return whole;
}

/// Without an index, the numbers in the names still tell which files belong together.
Model open_numbered(const Opening& opening, const fs::path& path, const FileName& name,
                    const std::map<std::size_t, std::string>& present) {
  Model whole;
  for (std::size_t number = 1; number <= name.shards; ++number) {
    const auto found = present.find(number);
    const fs::path file =
        path.parent_path() / path_from_text(found != present.end()
                                                ? found->second
                                                : name.shard_name(number, name.shards));
    Model shard = open_shard(opening, file, path);
    expect_number(shard, gguf::split_number_key, number - 1, file);
    expect_number(shard, gguf::split_count_key, name.shards, file);
    merge(whole, std::move(shard), [](const NamedTensor& /*entry*/) { return true; });
  }
  expect_number(whole, gguf::split_tensors_key, whole.tensors().size(), path);
  for (const char* key : {gguf::split_number_key, gguf::split_count_key, gguf::split_tensors_key}) {
    whole.metadata.erase(key);
  }
  return whole;
}

Model open_from_shard(const Opening& opening, const fs::path& path, const FileName& name) {
  std::map<std::size_t, std::string> present;
  for (const std::string& file : opening.files.list(path.parent_path())) {
    const std::optional<FileName> other = parse_file_name(file);
    if (!other || !other->same_set(name)) continue;
    if (other->shards == name.shards) present.emplace(other->shard, file);
    if (!other->is_index) continue;
    const fs::path index = path.parent_path() / path_from_text(file);
    const WeightMap weights = read_index(opening.files, index).value_or(WeightMap());
    if (std::ranges::count(weights, path_text(path.filename()), &WeightMap::value_type::second) >
        0) {
      return open_indexed(opening, index, weights);
    }
  }
  return open_numbered(opening, path, name, present);
}

}  // namespace

Model Opening::weights(const fs::path& path) const {
  const std::optional<WeightMap> index = read_index(files, path);
  const std::optional<FileName> name = parse_file_name(path_text(path.filename()));
  if (!index && (!name || name->shard == 0 || (options.raw && !in_folder))) {
    Model model = file(path);
    const bool is_split = number_in(model, gguf::split_count_key) > 1U;
    if (is_split && !options.raw) expect_number(model, gguf::split_count_key, 1, path);
    return model;
  }
  Model model = index ? open_indexed(*this, path, *index) : open_from_shard(*this, path, *name);
  // A set with a name of its own may only happen to lie beside a config.
  if (name && name->has_usual_stem()) {
    model.config =
        read_config(path.parent_path(), io::ConfinedFiles(files, path.parent_path(), path));
  }
  return model;
}

}  // namespace weightcast
