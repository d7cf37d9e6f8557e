#include "families/paddle_layout.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"
#include "families/roles.h"
#include "transforms/transpose.h"

namespace weightcast {
namespace {

struct StatisticName {
  std::string_view paddle;
  std::string_view torch;
};
constexpr std::array statistic_names{StatisticName{"_mean", "running_mean"},
                                     StatisticName{"_variance", "running_var"}};

/// Replaces the last component of a name.
bool replace_last(std::string& name, std::string_view from, std::string_view to) {
  const std::size_t start = name.rfind('.') + 1;
  if (std::string_view(name).substr(start) != from) return false;
  name.replace(start, from.size(), to);
  return true;
}

/// A glob for a name and its twins in other blocks, to keep the list of guesses short.
std::string with_any_numbers(std::string_view name) {
  std::string glob;
  for (const char c : name) {
    const bool is_index =
        c >= '0' && c <= '9' && (glob.empty() || glob.back() == '.' || glob.back() == '*');
    if (!is_index) glob += c;
    if (is_index && !glob.ends_with('*')) glob += '*';
  }
  return glob;
}

class Transposer {
 public:
  Transposer(const Model& model, const LinearOverrides& overrides)
      : roles_(model), linear_(overrides.linear), not_linear_(overrides.not_linear) {}

  /// Those are [in, out] already.
  void look_for_conv1d(const Model& torch_model) { has_conv1d_ = has_conv1d_layers(torch_model); }

  void rename(NamedTensor& entry, bool to_paddle) {
    for (const auto& [paddle, torch] : statistic_names) {
      if (replace_last(entry.name, to_paddle ? torch : paddle, to_paddle ? paddle : torch)) {
        ++renamed_;
      }
    }
  }

  void orient(NamedTensor& entry) {
    if (entry.tensor.shape().size() != 2) return;
    entry.is_linear = decide(entry);
    if (!*entry.is_linear) return;
    entry.tensor = located(tensor_label(entry.name), [&] { return transposed(entry.tensor); });
    ++transposed_;
  }

  void report(std::string_view direction, std::vector<std::string>& notes,
              const Context& context) const {
    if (transposed_ > 0) {
      notes.push_back(
          fmt::format("transposed {} {}", counted(transposed_, "Linear weight"), direction));
    }
    if (renamed_ > 0) {
      notes.push_back(
          fmt::format("renamed {} {}", counted(renamed_, "BatchNorm statistic"), direction));
    }
    for (const auto& [glob, is_linear] : guesses_) {
      notes.push_back(fmt::format(
          "guessed that {} is {}; if that is wrong, pass {}", quote(glob),
          is_linear ? "a Linear weight, and transposed it" : "no Linear weight, and left it",
          is_linear ? "--not-linear" : "--linear"));
    }
    for (const std::string& glob : linear_.unused()) {
      context.warn("--linear " + quote(glob) + " matches no matrix");
    }
    for (const std::string& glob : not_linear_.unused()) {
      context.warn("--not-linear " + quote(glob) + " matches no matrix");
    }
  }

 private:
  bool decide(const NamedTensor& entry) {
    const bool said_linear = linear_.match(entry.name);
    if (not_linear_.match(entry.name)) return false;
    if (said_linear) return true;
    if (entry.is_linear) return *entry.is_linear;

    static const Pattern factor(R"(\.lora_[AB]$)");
    if (factor.found_in(entry.name)) return true;
    if (has_conv1d_ && is_conv1d_name(entry.name)) {
      guesses_.emplace(with_any_numbers(entry.name), false);
      return false;
    }

    // A Linear layer calls its matrix just this; "in_proj_weight" and the like belong to others.
    const bool is_weight = entry.name.ends_with(".weight") || entry.name == "weight";
    const Role role = roles_.of(entry);
    const bool linear = is_weight && is_linear(role);
    // Outside an attention layer, names as short as these are given to tables too.
    static const Pattern short_name(R"((^|\.)([qkvo]|query|key|value)\.weight$)");
    const bool is_vague =
        short_name.found_in(entry.name) && lowercase(entry.name).find("att") == std::string::npos;
    if (!is_weight || is_vague || role == Role::unknown_matrix || role == Role::other_embedding) {
      guesses_.emplace(with_any_numbers(entry.name), linear);
    }
    return linear;
  }

  Roles roles_;
  bool has_conv1d_ = false;
  Globs linear_;
  Globs not_linear_;
  std::set<std::pair<std::string, bool>> guesses_;
  std::size_t transposed_ = 0;
  std::size_t renamed_ = 0;
};

}  // namespace

Model from_paddle_layout(const Model& model, const LinearOverrides& overrides,
                         std::vector<std::string>& notes, const Context& context) {
  Transposer transposer(model, overrides);
  Model result = model.without_tensors();
  std::size_t bfloats = 0;
  for (NamedTensor entry : model.tensors()) {
    // NumPy has no BF16, so Paddle stores its bits as uint16, a type that it has no other use for.
    if (entry.tensor.dtype() == DType::U16) {
      entry.tensor = reinterpreted(entry.tensor, DType::BF16, entry.tensor.shape());
      ++bfloats;
    }
    transposer.rename(entry, false);
    transposer.orient(entry);
    result.add(std::move(entry));
  }
  if (bfloats > 0) {
    notes.push_back(
        fmt::format("read uint16 as BF16 in {}, as Paddle does", counted(bfloats, "tensor")));
  }
  transposer.report("from Paddle's convention", notes, context);
  return result;
}

Model to_paddle_layout(const Model& model, const LinearOverrides& overrides,
                       std::vector<std::string>& notes, const Context& context) {
  Transposer transposer(model, overrides);
  transposer.look_for_conv1d(model);
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    transposer.orient(entry);
    transposer.rename(entry, true);
    result.add(std::move(entry));
  }
  transposer.report("to Paddle's convention", notes, context);
  return result;
}

}  // namespace weightcast
