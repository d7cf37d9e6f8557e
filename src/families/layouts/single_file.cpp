#include "families/layouts/single_file.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/translate.h"
#include "transforms/constant.h"

namespace weightcast {
namespace {

/// The frequencies of a rotary embedding, rounded at each step as PyTorch does in F32.
std::vector<float> rotary_frequencies(std::size_t count, double theta) {
  std::vector<float> frequencies;
  for (std::size_t i = 0; i < count; ++i) {
    const float exponent = static_cast<float>(i) / static_cast<float>(count);
    frequencies.push_back(1 / static_cast<float>(std::pow(theta, double{exponent})));
  }
  return frequencies;
}

/// The roundest theta that gives these frequencies in F32, or else in BF16. Null if none does.
Json theta_of(const Json& list) {
  const std::size_t count = list.size();
  if (count < 2 || !std::ranges::all_of(list, &Json::is_number)) return nullptr;
  const std::vector<float> given = list;
  const double estimate = std::pow(given.back(), -1 - 1 / static_cast<double>(count - 1));
  for (const float tolerance : {0x1p-20F, 0x1p-8F}) {
    const auto is_near = [&](float a, float b) { return std::abs(a - b) <= tolerance * a; };
    for (int digits = 1; digits <= 7 && std::isnormal(estimate); ++digits) {
      const double theta = std::stod(fmt::format("{:.{}g}", estimate, digits));
      if (std::ranges::equal(rotary_frequencies(count, theta), given, is_near)) return theta;
    }
  }
  return nullptr;
}

Scope with_rotary_functions(const Facts& facts) {
  const auto function = [&facts](std::string_view name, const Json& given) -> std::optional<Json> {
    if (name == "theta_of" && given.size() == 1) return theta_of(given[0]);
    if (name != "frequencies" || given.size() != 2) return facts.scope().function(name, given);
    if (!given[1].is_number()) return Json();
    return rotary_frequencies(range_of(given[0]).size(), given[1]);
  };
  return {facts.scope().variable, function};
}

/// An F32 tensor from nested lists of numbers.
Tensor tensor_of_lists(const Json& lists) {
  Shape shape;
  std::vector<Json> items{lists};
  while (!items.empty() && items.front().is_array()) {
    shape.push_back(items.front().size());
    std::vector<Json> inner;
    for (const Json& item : items) inner.insert(inner.end(), item.begin(), item.end());
    items = std::move(inner);
  }
  if (!std::ranges::all_of(items, &Json::is_number)) {
    fail<FormatError>("the config has no numbers for it");
  }
  return f32_tensor(Json(items).get<std::vector<float>>(), std::move(shape));
}

Json without_nulls(const Json& values) {
  Json result = Json::object();
  if (values.is_object()) result.merge_patch(values);
  return result;
}

/// The formulas of a config use diffusers' names. Tensors that have none keep theirs.
Model in_names_of_config(const Family& family, const Json& known, const Model& file) {
  Translation view =
      translate(file, family, NameMap(Facts(family, file, known)), Side::huggingface);
  for (const std::string& name : view.unknown) view.model.add(name, *file.find(name));
  return std::move(view.model);
}

}  // namespace

Json settings_in(const Family& family, const Model& file) {
  const Facts facts(family, file);
  return without_nulls(evaluate(family.single_file.settings, with_rotary_functions(facts)));
}

void add_settings(const Family& family, const Json& known, bool was_original, Model& file) {
  const SingleFile& rules = family.single_file;
  if (rules.tensors.empty() && rules.metadata.empty()) return;
  Json config = known.is_object() ? known : Json::object();
  if (was_original) config.update(settings_in(family, file));
  const Model view = in_names_of_config(family, config, file);
  const Facts facts(family, view, config);
  const Scope scope = with_rotary_functions(facts);
  for (const auto& [names, formula] : rules.tensors.items()) {
    const Json values = evaluate(formula, scope);
    for (const std::string& name : strings_in(evaluate(names, scope))) {
      if (!values.is_array() || file.find(name) != nullptr) continue;
      file.add(name, located(tensor_label(name), [&] { return tensor_of_lists(values); }));
    }
  }
  Json sections = without_nulls(evaluate(rules.metadata, scope));
  if (const Json stored = stored_config(file.metadata); was_original) {
    for (const auto& [section, values] : stored.items()) sections.erase(section);
  }
  if (!sections.empty()) merge_metadata({{stored_config_key, dump_json(sections)}}, file.metadata);
}

void merge_metadata(const Metadata& added, Metadata& file) {
  const Json before = stored_config(file);
  Json config = before;
  config.update(stored_config(added), true);
  if (config != before) file[stored_config_key] = dump_json(config);
  file.insert(added.begin(), added.end());
}

}  // namespace weightcast
