#include "quantize/size_budget.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <queue>

#include "core/place.h"
#include "io/chunk_pass.h"
#include "quantize/sampled_error.h"
#include "quantize/sensitivity.h"
#include "transforms/encode.h"

namespace weightcast {
namespace {

using enum DType;
using Item = SizeBudget::Item;
using Option = SizeBudget::Option;

constexpr std::uint64_t gguf_alignment = 32;

// The first list is for rows that K blocks fit, and the second for other multiples of 32. The first
// omits Q4_0 and its like, which have more error than the K type of their size.
constexpr std::array long_block_types{Q2_K, Q3_K, IQ4_XS, Q4_K, Q5_K, Q6_K, Q8_0};
constexpr std::array short_block_types{Q4_0, IQ4_NL, Q4_1, Q5_0, Q5_1, Q8_0};

// ComfyUI's schemes, from the smallest up. The others have more error at the same size.
constexpr std::array native_types{"w4a8", "w6a8", "int8_convrot"};

bool is_allowed(DType dtype, const Tensor& tensor, const Trait& trait, const TypeLimits& limits) {
  // Not all programs for images unpack the IQ types, so there they need a target that does.
  const bool is_for_images = trait.part != nullptr && trait.part->family->purpose != Purpose::text;
  if ((dtype == IQ4_XS || dtype == IQ4_NL) && is_for_images && !limits.is_binding) return false;
  return limits.loader == nullptr ||
         (knows_type(*limits.loader, dtype) &&
          objection(*limits.loader, trait, dtype, tensor.shape()).empty());
}

std::vector<DType> types_for(const Tensor& tensor, const Trait& trait, const TypeLimits& limits) {
  std::vector<DType> types(short_block_types.begin(), short_block_types.end());
  if (tensor.shape().back() % common_block == 0) {
    types.assign(long_block_types.begin(), long_block_types.end());
  }
  std::erase_if(types, [&](DType dtype) { return !is_allowed(dtype, tensor, trait, limits); });
  // The tensor's own type loses nothing, so no larger type can do better.
  const DType own = tensor.dtype();
  const bool can_stay =
      own == F32 || own == F16 || own == BF16 || info(own).kind == Kind::quantized;
  if (types.empty() || (can_stay && is_allowed(own, tensor, trait, limits))) {
    std::erase_if(
        types, [&](DType dtype) { return byte_size(dtype, tensor.elements()) >= tensor.bytes(); });
    types.push_back(own);
  }
  return types;
}

/// Gives a tensor's options from the smallest up, or none if its type is fixed.
using OptionsOf = std::function<std::vector<Option>(std::size_t tensor)>;

OptionsOf gguf_options(const Recognition& known, const std::vector<TypeChoice>& choices,
                       const TypeLimits& limits) {
  return [&](std::size_t i) {
    std::vector<Option> options;
    if (!choices[i].is_free) return options;
    const NamedTensor& entry = known.model().tensors()[i];
    for (const DType dtype : types_for(entry.tensor, known.of(entry), limits)) {
      options.push_back(
          {{dtype}, round_up(byte_size(dtype, entry.tensor.elements()), gguf_alignment)});
    }
    return options;
  };
}

/// Whether ComfyUI takes the tensor as it is stored, beside its own schemes.
bool can_stay_native(const Tensor& tensor) {
  const Encoding* encoding = tensor.encoding();
  if (encoding == nullptr) return info(tensor.dtype()).kind == Kind::floating;
  return encoding->portable && std::ranges::any_of(encodings::schemes, [&](const auto* scheme) {
           return scheme->name == encoding->name && scheme->encode != nullptr;
         });
}

/// A tensor may take whichever scheme one of the native types would give it, and so the rules on
/// shapes and layers hold as they do for --type.
OptionsOf native_options(const Recognition& known, ConvertOptions asked, const TypeLimits& limits) {
  std::vector<std::vector<TypeChoice>> by_type;
  for (const char* type : native_types) {
    asked.type = type;
    Notes unheard;
    by_type.push_back(choose_types(known, asked, limits, unheard, {}));
  }
  const auto is_decoded = [loader = limits.loader](const Tensor& tensor) {
    return loader == nullptr || tensor.encoding() == nullptr ||
           decodes(*loader, *tensor.encoding());
  };
  return [&known, is_decoded, by_type = std::move(by_type)](std::size_t i) {
    const Tensor& tensor = known.model().tensors()[i].tensor;
    std::vector<Option> options;
    bool is_free = false;
    for (const std::vector<TypeChoice>& choices : by_type) {
      const TypeChoice& choice = choices[i];
      if (choice.scheme == nullptr || choice.by_rule) continue;
      is_free = true;
      const Tensor encoded = encode_as(tensor, *choice.scheme, {});
      if (!is_decoded(encoded)) continue;
      const std::uint64_t bytes = encoded.stored_bytes();
      if (options.empty() || bytes > options.back().bytes) options.push_back({choice, bytes});
    }
    if (!is_free || !can_stay_native(tensor) || !is_decoded(tensor)) return options;
    // The tensor's own type loses nothing, so no larger type can do better.
    std::erase_if(options, [&](const Option& each) { return each.bytes >= tensor.stored_bytes(); });
    options.push_back({{}, tensor.stored_bytes()});
    return options;
  };
}

std::vector<Item> items_in(const Recognition& known, const OptionsOf& options_of,
                           const Importance& importance) {
  const Model& model = known.model();
  const Sensitivity sensitivity(model, known);
  std::vector<Item> items;
  std::map<std::string_view, std::size_t> by_first_name;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    std::vector<Option> options = options_of(i);
    if (options.empty()) continue;
    const NamedTensor& entry = model.tensors()[i];
    const auto [place, is_new] =
        by_first_name.try_emplace(entry.tied_to ? *entry.tied_to : entry.name, items.size());
    if (is_new) items.push_back({.options = std::move(options)});
    Item& item = items[place->second];
    item.tensors.push_back(i);
    item.sensitivity =
        std::max(item.sensitivity, sensitivity.of(entry, !importance.of_columns(i).empty()));
  }
  for (Item& item : items) {
    for (Option& option : item.options) option.bytes *= item.tensors.size();
  }
  return items;
}

bool changes(const TypeChoice& choice, const Tensor& tensor) {
  if (choice.scheme != nullptr) return !has_its_scheme(tensor, choice);
  return choice.dtype.value_or(tensor.dtype()) != tensor.dtype();
}

void measure(std::vector<Item>& items, const Model& model, const Importance& importance,
             bool is_thorough, const Context& context) {
  const auto measure_one = [&](std::size_t k, Worker& worker) {
    Item& item = items[k];
    const std::size_t i = item.tensors.front();
    const NamedTensor& entry = model.tensors()[i];
    std::vector<DType> types;
    std::vector<const encodings::Scheme*> schemes;
    for (const Option& option : item.options) {
      const TypeChoice& choice = option.choice;
      if (choice.scheme != nullptr) {
        schemes.push_back(choice.scheme);
      } else if (choice.dtype && changes(choice, entry.tensor)) {
        types.push_back(*choice.dtype);
      }
    }
    const std::vector<double> errors = on_tensor(model.origin.path, entry.name, [&] {
      if (!schemes.empty()) return sampled_errors(entry.tensor, schemes, worker.workspace);
      return sampled_errors(entry.tensor, types, {is_thorough, importance.of_columns(i)},
                            importance.of_rows(i), worker.workspace);
    });
    for (std::size_t t = 0; t < errors.size(); ++t) {
      item.options[t].cost = item.sensitivity * errors[t];
    }
    worker.advance(sampled_elements);
  };
  io::run({"sampling", items.size(), items.size() * sampled_elements, measure_one}, context);
}

/// Picks an option for each item. Starting from the smallest, each step is the affordable upgrade
/// that removes the most cost for each byte.
std::vector<std::size_t> allocate(const std::vector<Item>& items, std::uint64_t spare) {
  struct Step {
    double gain_per_byte;
    std::size_t item;
    std::size_t to;

    bool operator<(const Step& other) const {
      return std::pair(gain_per_byte, other.item) < std::pair(other.gain_per_byte, item);
    }
  };
  std::vector<std::size_t> chosen(items.size());
  std::priority_queue<Step> steps;
  const auto price = [&](std::size_t k, std::size_t to) {
    return items[k].options[to].bytes - items[k].options[chosen[k]].bytes;
  };
  const auto offer_best_step = [&](std::size_t k) {
    const std::vector<Option>& options = items[k].options;
    Step best{0, k, 0};
    for (std::size_t to = chosen[k] + 1; to < options.size() && price(k, to) <= spare; ++to) {
      const double gain = (options[chosen[k]].cost - options[to].cost) /
                          static_cast<double>(std::max<std::uint64_t>(price(k, to), 1));
      if (gain > best.gain_per_byte) best = {gain, k, to};
    }
    if (best.gain_per_byte > 0) steps.push(best);
  };
  for (std::size_t k = 0; k < items.size(); ++k) offer_best_step(k);
  while (!steps.empty()) {
    const Step step = steps.top();
    steps.pop();
    if (price(step.item, step.to) <= spare) {
      spare -= price(step.item, step.to);
      chosen[step.item] = step.to;
    }
    offer_best_step(step.item);
  }
  return chosen;
}

}  // namespace

SizeBudget::SizeBudget(ConvertOptions options, const Format& format)
    : options_(std::move(options)), is_for_gguf_(format.writer->holds(Q8_0)) {
  if (!options_.type.empty()) {
    fail<UsageError>("--size chooses the types, so leave out --type; --rule can still fix some");
  }
  if (!is_for_gguf_ && format.name != "safetensors") {
    fail<UsageError>(
        "--size chooses among quantized types, which {} cannot hold; write a .gguf or a "
        ".safetensors file",
        format.name);
  }
  options_.type = is_for_gguf_ ? "q8_0" : native_types.back();
}

void SizeBudget::assign(const Recognition& known, std::vector<TypeChoice>& choices,
                        const TypeLimits& limits, const Importance& importance, bool is_thorough,
                        Notes& notes, const Context& context) {
  const Model& model = known.model();
  if (items_.empty()) {
    items_ = items_in(known,
                      is_for_gguf_ ? gguf_options(known, choices, limits)
                                   : native_options(known, options_, limits),
                      importance);
  }
  if (spare && !is_measured_) {
    measure(items_, model, importance, is_thorough, context);
    is_measured_ = true;
  }
  const std::vector<std::size_t> chosen = allocate(items_, spare.value_or(0));
  std::size_t requantized = 0;
  for (std::size_t k = 0; k < items_.size(); ++k) {
    for (const std::size_t i : items_[k].tensors) {
      const Tensor& tensor = model.tensors()[i].tensor;
      choices[i] = items_[k].options[chosen[k]].choice;
      choices[i].reason = "size";
      if (is_quantized(tensor) && changes(choices[i], tensor)) ++requantized;
    }
  }
  if (requantized > 0) notes.add(requantizing_note(requantized));
}

}  // namespace weightcast
