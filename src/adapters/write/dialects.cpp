#include "adapters/write/dialects.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::adapters {
namespace {

using enum Dialect::Scales;

constexpr auto dialects = std::to_array<Dialect>({
    {.name = "kohya", .scales = in_alpha, .has_lycoris = true, .is_flat = true},
    {.name = "comfyui", .scales = in_alpha, .has_lycoris = true},
    {.name = "peft", .scales = in_config},
    {.name = "diffusers", .scales = in_factors},
    {.name = "ppdiffusers", .scales = in_factors, .has_dora = false},
});

std::string_view adapt_one(Patch& patch, const Dialect& dialect) {
  if (patch.is_flat && !dialect.is_flat) {
    return "no pattern shows where its name has dots; pass --base MODEL";
  }
  const bool is_replacement = std::holds_alternative<Replacement>(patch.change);
  if (dialect.has_lycoris) {
    return is_replacement && patch.is_bias ? "the dialect cannot replace a bias" : "";
  }
  if (patch.magnitude && !dialect.has_dora) return "the dialect has no DoRA";
  if (patch.magnitude && patch.magnitude->is_per_input != patch.is_embedding) {
    return "the dialect has no DoRA along that axis";
  }
  // Only diffusers' Flux pipeline accepts replaced weights, and only for norms.
  const bool is_norm = patch.module.find("norm") != std::string::npos;
  if (is_replacement && dialect.scales == in_factors && !is_norm) {
    return "the dialect cannot replace a layer";
  }
  if (is_replacement || patch.is_bias) {
    return dialect.has_dora ? "" : "the dialect has only pairs of factors";
  }
  if (std::holds_alternative<Product>(patch.change)) return {};
  if (shape_of(patch.change).size() < 2 || !patch.is_layer) {
    return "the dialect cannot add to a norm or a parameter";
  }
  if (lacks_axes(patch)) return "the size of its kernel is not in the file; pass --base MODEL";
  patch.change = as_product(patch.change);
  return {};
}

/// PEFT adds to a bias only through a pair of factors, and has one switch for all the pairs of a
/// model.
class BiasRule {
 public:
  void add(const Patch& patch) {
    if (std::holds_alternative<Replacement>(patch.change)) return;
    has_dora_ |= patch.magnitude.has_value();
    if (patch.is_bias) {
      with_biases_.insert(patch.module);
      bare_.erase(patch.module);
    } else {
      with_factors_.insert(patch.module);
      if (!with_biases_.contains(patch.module)) bare_.insert(patch.module);
    }
  }

  bool holds(const Patch& bias) const {
    return !has_dora_ && bare_.empty() && with_factors_.contains(bias.module);
  }

 private:
  std::set<std::string_view> with_factors_;
  std::set<std::string_view> with_biases_;
  /// With factors and no bias.
  std::set<std::string_view> bare_;
  bool has_dora_ = false;
};

}  // namespace

const Dialect& find_dialect(std::string_view name) {
  const auto* found = std::ranges::find(dialects, lowercase(name), &Dialect::name);
  if (found != dialects.end()) return *found;
  std::vector<std::string_view> names;
  for (const Dialect& dialect : dialects) names.push_back(dialect.name);
  fail_choice(name, names, "{} is no dialect that weightcast writes; those are {}", quote(name),
              fmt::join(names, ", "));
}

bool is_written(std::string_view dialect) {
  return std::ranges::count(dialects, dialect, &Dialect::name) > 0;
}

Side side_for(const Dialect& dialect, const Family& family) {
  if (family.purpose == Purpose::text || !dialect.has_lycoris) return Side::huggingface;
  return dialect.is_flat ? family.adapters.kohya : Side::native;
}

bool lacks_axes(const Patch& patch) {
  static const Pattern convolution(
      R"(conv|(^|_)(op|skip_connection|(in|out)_layers_\d|out_2|input_blocks_0_0|patch_embedding)$)");
  const bool may_be_flat =
      is_factored(patch.change) && !std::holds_alternative<Product>(patch.change);
  return may_be_flat && !patch.has_its_axes && shape_of(patch.change).size() == 2 &&
         convolution.found_in(flattened(patch.module));
}

std::vector<std::string_view> adapt(std::span<Patch> patches, const Dialect& dialect) {
  std::vector<std::string_view> obstacles;
  std::map<Owner, BiasRule> rules;
  std::set<std::pair<Owner, std::string_view>> replaced;
  for (Patch& patch : patches) {
    if (std::holds_alternative<Replacement>(patch.change) && !patch.is_bias) {
      replaced.emplace(patch.owner, patch.module);
    }
    obstacles.push_back(
        located("module " + quote(patch.label), [&] { return adapt_one(patch, dialect); }));
    if (obstacles.back().empty()) rules[patch.owner].add(patch);
  }
  for (std::size_t i = 0; i < patches.size(); ++i) {
    const Patch& patch = patches[i];
    if (!obstacles[i].empty() || std::holds_alternative<Replacement>(patch.change)) continue;
    if (!dialect.has_lycoris && patch.is_bias && !rules[patch.owner].holds(patch)) {
      obstacles[i] = "the dialect adds to biases only if every pair of factors has one";
    } else if (dialect.has_lycoris && !patch.is_bias && patch.owner != Owner::unknown &&
               replaced.contains({patch.owner, patch.module})) {
      obstacles[i] = "ComfyUI adds no factors to a weight that the adapter replaces";
    }
  }
  return obstacles;
}

}  // namespace weightcast::adapters
