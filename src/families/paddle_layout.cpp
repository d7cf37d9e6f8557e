#include "families/paddle_layout.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/linear_weights.h"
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

/// A matrix of unknown orientation. Reading it throws, but it can be written back to Paddle.
class Unoriented final : public TensorSource {
 public:
  Unoriented(Tensor as_stored, std::string reason)
      : stored(std::move(as_stored)), reason_(std::move(reason)) {}

  void read(Range /*range*/, std::span<std::byte> /*out*/,
            Workspace& /*workspace*/) const override {
    throw UnsupportedError(reason_);
  }

  std::string_view obstacle() const override { return reason_; }

  const Tensor stored;

 private:
  std::string reason_;
};

Tensor unoriented(const Tensor& stored, const std::string& reason) {
  return {stored.dtype(), stored.shape(), std::make_shared<Unoriented>(stored, reason)};
}

/// Unwraps an `Unoriented` matrix; returns false for any other tensor.
bool restore_if_unoriented(NamedTensor& entry) {
  const auto* source = dynamic_cast<const Unoriented*>(&entry.tensor.source());
  if (source != nullptr) entry.tensor = Tensor(source->stored);
  return source != nullptr;
}

class Transposer {
 public:
  Transposer(const Model& model, const LinearOverrides& overrides, bool is_in_paddle_layout)
      : weights_(model, is_in_paddle_layout),
        linear_(overrides.linear),
        not_linear_(overrides.not_linear) {}

  void rename(NamedTensor& entry, bool to_paddle) {
    for (const auto& [paddle, torch] : statistic_names) {
      if (replace_last(entry.name, to_paddle ? torch : paddle, to_paddle ? paddle : torch)) {
        ++renamed_;
      }
    }
  }

  /// False if the tensor is a square matrix and nothing tells which way round it should be.
  bool orient(NamedTensor& entry) {
    if (entry.tensor.shape().size() != 2) return true;
    entry.is_linear = decide(entry);
    if (entry.is_linear != true) return entry.is_linear.has_value();
    entry.tensor = located(tensor_label(entry.name), [&] { return transposed(entry.tensor); });
    ++transposed_;
    return true;
  }

  /// Why `orient` has failed; empty if it has not.
  std::string obstacle() const {
    if (undecided_.empty()) return "";
    return fmt::format(
        "Paddle transposes the weights of Linear layers, and nothing shows whether {} {}; pass "
        "--linear GLOB for those that are, and --not-linear GLOB for tables and other matrices",
        quote_some(std::vector(undecided_.begin(), undecided_.end())),
        undecided_.size() > 1 ? "are such" : "is one");
  }

  void report(std::string_view direction, Notes& notes, const Context& context) const {
    if (transposed_ > 0) {
      notes.add(fmt::format("transposed {} {}", counted(transposed_, "Linear weight"), direction));
    }
    if (renamed_ > 0) {
      notes.add(fmt::format("renamed {} {}", counted(renamed_, "BatchNorm statistic"), direction));
    }
    for (const auto& [glob, is_linear] : guesses_) {
      notes.add(fmt::format("guessed that {} is {}; if that is wrong, pass {}", quote(glob),
                            is_linear ? "a Linear weight, and transposed it"
                                      : "no Linear weight, and left it",
                            is_linear ? "--not-linear" : "--linear"),
                Notes::Kind::guess);
    }
    for (const std::string& glob : linear_.unused()) {
      context.warn("--linear " + quote(glob) + " matches no matrix");
    }
    for (const std::string& glob : not_linear_.unused()) {
      context.warn("--not-linear " + quote(glob) + " matches no matrix");
    }
  }

 private:
  std::optional<bool> decide(const NamedTensor& entry) {
    const bool said_linear = linear_.match(entry.name);
    if (not_linear_.match(entry.name)) return false;
    if (said_linear) return true;
    if (entry.is_linear) return entry.is_linear;
    const auto [is_linear, is_guess] = weights_.of(entry);
    const Shape& shape = entry.tensor.shape();
    if (!is_guess || entry.tensor.elements() < 2) return is_linear;
    // Only a square matrix is unsafe to guess, since a loader refuses a wrong guess at any other.
    if (shape[0] == shape[1]) {
      undecided_.insert(with_any_numbers(entry.name));
      return std::nullopt;
    }
    guesses_.emplace(with_any_numbers(entry.name), is_linear);
    return is_linear;
  }

  LinearWeights weights_;
  Globs linear_;
  Globs not_linear_;
  std::set<std::pair<std::string, bool>> guesses_;
  std::set<std::string> undecided_;
  std::size_t transposed_ = 0;
  std::size_t renamed_ = 0;
};

}  // namespace

Model from_paddle_layout(const Model& model, const LinearOverrides& overrides, Notes& notes,
                         const Context& context) {
  Transposer transposer(model, overrides, true);
  std::vector<NamedTensor> entries = model.tensors();
  std::vector<Tensor*> undecided;
  std::size_t bfloats = 0;
  for (NamedTensor& entry : entries) {
    // NumPy has no BF16, so Paddle stores its bits as uint16, a type that it has no other use for.
    if (entry.tensor.dtype() == DType::U16) {
      entry.tensor = reinterpreted(entry.tensor, DType::BF16, entry.tensor.shape());
      ++bfloats;
    }
    transposer.rename(entry, false);
    if (!transposer.orient(entry)) undecided.push_back(&entry.tensor);
  }
  const std::string obstacle = transposer.obstacle();
  for (Tensor* tensor : undecided) *tensor = unoriented(*tensor, obstacle);
  Model result = model.without_tensors();
  for (NamedTensor& entry : entries) result.add(std::move(entry));
  if (bfloats > 0) {
    notes.add(fmt::format("read uint16 as BF16 in {}, as Paddle does", counted(bfloats, "tensor")));
  }
  transposer.report("from Paddle's convention", notes, context);
  return result;
}

Model to_paddle_layout(const Model& model, const LinearOverrides& overrides, Notes& notes,
                       const Context& context) {
  Transposer transposer(model, overrides, false);
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    if (!restore_if_unoriented(entry)) transposer.orient(entry);
    transposer.rename(entry, true);
    result.add(std::move(entry));
  }
  if (const std::string obstacle = transposer.obstacle(); !obstacle.empty()) {
    throw UnsupportedError(obstacle);
  }
  transposer.report("to Paddle's convention", notes, context);
  return result;
}

Model in_unknown_layout(const Model& model, const LinearOverrides& overrides) {
  const LinearWeights weights(model, true);
  Globs not_linear(overrides.not_linear);
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    if (entry.tensor.shape().size() == 2 && weights.of(entry).is_linear &&
        !not_linear.match(entry.name)) {
      entry.tensor = unreadable(entry.tensor.dtype(), entry.tensor.shape(),
                                "nothing shows whether Paddle wrote the file; pass --paddle-layout "
                                "if it did, and otherwise --not-linear '*'");
    }
    result.add(std::move(entry));
  }
  return result;
}

Model with_stored_orientation(const Model& model) {
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    restore_if_unoriented(entry);
    result.add(std::move(entry));
  }
  return result;
}

}  // namespace weightcast
