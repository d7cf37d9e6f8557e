#include "families/facts.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

/// The value at a path of keys and indices, such as "vae.blocks.0"; null if there is none.
Json at_path(const Json& root, std::string path) {
  std::ranges::replace(path, '.', '/');
  try {
    return root.at(Json::json_pointer("/" + path));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

/// The numbers of a small table, each in the fewest digits that give its F32 value back.
Json numbers_of(const Tensor* tensor) {
  constexpr std::uint64_t most = 1024;
  if (tensor == nullptr || tensor->elements() > most) return nullptr;
  return json_or_null(fmt::format("[{}]", fmt::join(to_floats(*tensor), ",")));
}

}  // namespace

Json stored_config(const Metadata& metadata) {
  const Json config = json_or_null(text_at(metadata, stored_config_key));
  return config.is_object() ? config : Json::object();
}

Facts::Facts(const Family& family, const Model& model, Json known, std::string prefix,
             const Slot* slot)
    : family_(family),
      model_(model),
      known_(std::move(known)),
      prefix_(std::move(prefix)),
      optional_prefix_(family.optional_prefix),
      assumed_(family.assumed),
      is_in_pipeline_(slot != nullptr),
      scope_{[this](std::string_view name) { return variable(name); },
             [this](std::string_view name, const Json& arguments) {
               return function(name, arguments);
             }} {
  if (slot != nullptr && slot->assumed.is_object()) assumed_.update(slot->assumed);
}

const Tensor* Facts::tensor(std::string_view name) const {
  const Tensor* found = model_.find(prefix_ + std::string(name));
  if (found != nullptr || !name.starts_with(optional_prefix_)) return found;
  return model_.find(prefix_ + std::string(name.substr(optional_prefix_.size())));
}

std::optional<Json> Facts::variable(std::string_view name) const {
  constexpr int deepest = 16;
  if (assumed_.contains(name) && !field_of(known_, name).is_null()) return field_of(known_, name);
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  for (const Json* table : {&family_.let, &assumed_, &family_.config}) {
    if (!table->contains(name)) continue;
    if (++depth_ > deepest) fail<FormatError>("the formula of {} uses itself", quote(name));
    Json value = evaluate(field_of(*table, name), scope_);
    --depth_;
    return values_.emplace(name, std::move(value)).first->second;
  }
  return std::nullopt;
}

std::optional<Json> Facts::function(std::string_view name, const Json& arguments) const {
  if (arguments.size() != 1 || !arguments[0].is_string()) return std::nullopt;
  const auto text = arguments[0].get<std::string>();
  if (name == "has") return tensor(text) != nullptr;
  if (name == "beside") return model_.find(text) != nullptr;
  if (name == "shape") return tensor(text) == nullptr ? Json() : Json(tensor(text)->shape());
  if (name == "indices") return indices(text);
  if (name == "count") return indices(text + ".#").size();
  if (name == "values") return numbers_of(tensor(text));
  if (name == "stored") return at_path(stored_config(model_.metadata), text);
  if (name == "config") return field_of(known_, text);
  if (name != "metadata") return std::nullopt;
  const auto found = model_.metadata.find(text);
  return found == model_.metadata.end() ? Json() : Json(to_text(found->second));
}

const Json& Facts::indices(const std::string& pattern) const {
  // Each pattern takes a pass over all names, and the file sets how often formulas loop.
  constexpr std::size_t most_patterns = 1000;
  if (const auto found = indices_.find(pattern); found != indices_.end()) return found->second;
  if (indices_.size() == most_patterns) fail<FormatError>("impossible count of blocks");
  return indices_.emplace(pattern, find_indices(pattern)).first->second;
}

/// The numbers that take the place of # in the names that start as `pattern` does.
Json Facts::find_indices(std::string_view pattern) const {
  const std::size_t mark = pattern.find('#');
  if (mark == std::string_view::npos) fail<FormatError>("{} lacks a #", quote(pattern));
  std::string_view before = pattern.substr(0, mark);
  if (before.starts_with(optional_prefix_)) before.remove_prefix(optional_prefix_.size());
  std::set<std::uint32_t> numbers;
  for (const NamedTensor& entry : model_.tensors()) {
    std::string_view name = entry.name;
    if (!name.starts_with(prefix_)) continue;
    name.remove_prefix(prefix_.size());
    if (name.starts_with(optional_prefix_)) name.remove_prefix(optional_prefix_.size());
    if (!name.starts_with(before)) continue;
    std::uint32_t number = 0;
    const char* end = name.data() + name.size();
    const auto [rest, error] = std::from_chars(name.data() + before.size(), end, number);
    if (error == std::errc() && std::string_view(rest, end).starts_with(pattern.substr(mark + 1))) {
      numbers.insert(number);
    }
  }
  return numbers;
}

}  // namespace weightcast
