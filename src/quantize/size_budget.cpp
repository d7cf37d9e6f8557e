#include "quantize/size_budget.h"

#include <algorithm>
#include <array>
#include <map>
#include <queue>

#include "core/place.h"
#include "io/chunk_pass.h"
#include "quantize/sampled_error.h"
#include "quantize/sensitivity.h"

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

std::vector<Item> items_in(const Model& model, const std::vector<TypeChoice>& choices,
                           const TypeLimits& limits, const Importance& importance,
                           const Context& context) {
  const Traits traits(model, context);
  const Sensitivity sensitivity(model, traits);
  std::vector<Item> items;
  std::map<std::string_view, std::size_t> by_first_name;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (!choices[i].is_free) continue;
    const NamedTensor& entry = model.tensors()[i];
    const Trait trait = traits.of(entry);
    const auto [place, is_new] =
        by_first_name.try_emplace(entry.tied_to ? *entry.tied_to : entry.name, items.size());
    if (is_new) {
      Item& item = items.emplace_back();
      for (const DType dtype : types_for(entry.tensor, trait, limits)) {
        item.options.push_back({dtype, 0});
      }
    }
    Item& item = items[place->second];
    item.tensors.push_back(i);
    item.sensitivity =
        std::max(item.sensitivity, sensitivity.of(entry, !importance.of_columns(i).empty()));
    for (Option& option : item.options) {
      option.bytes += round_up(byte_size(option.dtype, entry.tensor.elements()), gguf_alignment);
    }
  }
  return items;
}

void measure(std::vector<Item>& items, const Model& model, const Importance& importance,
             bool is_thorough, const Context& context) {
  const auto measure_one = [&](std::size_t k, Worker& worker) {
    Item& item = items[k];
    const std::size_t i = item.tensors.front();
    const NamedTensor& entry = model.tensors()[i];
    std::vector<DType> types;
    for (const Option& option : item.options) {
      if (option.dtype != entry.tensor.dtype()) types.push_back(option.dtype);
    }
    const std::vector<double> errors = on_tensor(model.origin.path, entry.name, [&] {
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

void SizeBudget::assign(const Model& model, std::vector<TypeChoice>& choices,
                        const TypeLimits& limits, const Importance& importance, bool is_thorough,
                        Notes& notes, const Context& context) {
  if (!is_measured_) items_ = items_in(model, choices, limits, importance, context);
  if (spare && !is_measured_) {
    measure(items_, model, importance, is_thorough, context);
    is_measured_ = true;
  }
  const std::vector<std::size_t> chosen = allocate(items_, spare.value_or(0));
  std::size_t requantized = 0;
  for (std::size_t k = 0; k < items_.size(); ++k) {
    for (const std::size_t i : items_[k].tensors) {
      const Tensor& tensor = model.tensors()[i].tensor;
      choices[i] = {items_[k].options[chosen[k]].dtype, "size"};
      if (is_quantized(tensor) && choices[i].dtype != tensor.dtype()) ++requantized;
    }
  }
  if (requantized > 0) notes.add(requantizing_note(requantized));
}

Plan plan_to_size(
    const ConvertOptions& options, const Context& context,
    const std::function<Plan(const ConvertOptions&, SizeBudget&, const Context&)>& make_plan) {
  if (!options.type.empty()) {
    fail<UsageError>("--size chooses the types, so leave out --type; --rule can still fix some");
  }
  ConvertOptions with_type = options;
  with_type.type = SizeBudget::stand_in;
  Context quiet = context;
  quiet.on_warning = nullptr;

  SizeBudget budget;
  const std::uint64_t smallest = make_plan(with_type, budget, quiet).output_bytes();
  if (smallest > options.size) {
    fail<UsageError>("--size {} ({}) cannot be met; the smallest that can is --size {} ({})",
                     options.size, size_text(options.size), smallest, size_text(smallest));
  }
  std::uint64_t spare = options.size - smallest;
  // Wider types can take more shards, and so more headers, so a plan that is too large is made
  // again with less to spare. With nothing to spare, the plan is the smallest one above.
  for (std::uint64_t haste = 1;; haste *= 2) {
    budget.spare = spare;
    Plan plan = make_plan(with_type, budget, haste == 1 ? context : quiet);
    if (plan.output_bytes() <= options.size) return plan;
    if (spare == 0) {
      fail<UsageError>("--size {} cannot be met; the smallest that can is --size {}", options.size,
                       plan.output_bytes());
    }
    spare -= std::min(spare, haste * (plan.output_bytes() - options.size));
  }
}

}  // namespace weightcast
