#include "graphs/refill/fill.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "graphs/refill/libraries.h"
#include "graphs/refill/provenance.h"
#include "graphs/refill/samples.h"
#include "transforms/transpose.h"

namespace weightcast::graphs {
namespace {

/// As far apart as quantizing can put two copies of one matrix.
constexpr double farthest_twin = 0.2;

bool is_weight(const Tensor& tensor) {
  const Kind kind = info(tensor.dtype()).kind;
  return kind == Kind::floating || kind == Kind::quantized;
}

/// Decides by the values whether a nameless square matrix is transposed. Otherwise that is only a
/// guess from the module's kind, and the shape cannot show that the guess is wrong.
Parameter oriented(const Binding& binding, Parameter parameter, const Tensor& tensor) {
  const Shape& shape = binding.operand.value.shape();
  const bool is_square = shape.size() == 2 && shape[0] == shape[1] && tensor.shape() == shape;
  if (!is_square || binding.operand.name.find(parameter.name) != std::string::npos) {
    return parameter;
  }
  const std::vector<float> fresh = sample_of(tensor);
  const Parameter other{parameter.name, !parameter.is_transposed};
  const bool is_other = !std::isfinite(drift(sample_of(binding.as(parameter)), fresh)) &&
                        std::isfinite(drift(sample_of(binding.as(other)), fresh));
  return is_other ? other : parameter;
}

class Filler {
 public:
  Filler(const Graph& graph, const Alignment& alignment)
      : filling_{graph, alignment},
        bindings_(filling_.graph.bindings),
        source_(alignment.source->model) {
    filling_.graph.insertions.clear();
    filling_.tensors.resize(bindings_.size());
    filling_.steady.insert(alignment.source->left_out.begin(), alignment.source->left_out.end());
  }

  Filling run(Globs& exclude) && {
    for (std::size_t i = 0; i < bindings_.size(); ++i) keep_if_excluded(i, exclude);
    for (std::size_t i = 0; i < bindings_.size(); ++i) by_name(i);
    for (std::size_t i = 0; i < bindings_.size(); ++i) by_tie(i);
    by_values();
    check_integers();
    return std::move(filling_);
  }

 private:
  bool is_open(std::size_t index) const {
    return !filling_.tensors[index] && !filling_.kept.contains(index) &&
           bindings_[index].original && bindings_[index].operand.is_float();
  }

  /// Tied weights share a constant, which has the name of either. So each use is matched against
  /// `exclude` by the name in its own module.
  void keep_if_excluded(std::size_t index, Globs& exclude) {
    Binding& binding = bindings_[index];
    const auto is_excluded = [&](const std::string& name) {
      return filling_.alignment.source->is_matched(exclude, filling_.alignment.to_source(name)) ||
             exclude.match(filling_.graph.prefix + name);
    };
    if (binding.candidates.empty()) {
      const bool is_nameless_weight = binding.original && is_excluded(constant_label(binding));
      if (is_nameless_weight) filling_.kept.insert(index);
      return;
    }
    if (!is_open(index)) return;
    const auto in_module = std::ranges::find_if(binding.candidates, [&](const Parameter& each) {
      return parent_of(each.name) == binding.scope.module &&
             each.is_transposed == binding.listed.is_transposed;
    });
    const Parameter own = in_module != binding.candidates.end() ? *in_module : binding.listed;
    if (!is_excluded(own.name)) return;
    binding.listed = own;
    filling_.kept.insert(index);
  }

  void by_name(std::size_t index) {
    if (!is_open(index)) return;
    Binding& binding = bindings_[index];
    std::string misfit;
    for (const Parameter& candidate : binding.candidates) {
      const std::string name = filling_.alignment.to_source(candidate.name);
      const Tensor* tensor = source_.find(name);
      if (tensor == nullptr) continue;
      const Shape shape = binding.shape_as(candidate);
      if (squeezed(tensor->shape()) != squeezed(shape) || !is_weight(*tensor)) {
        if (!misfit.empty()) continue;
        misfit = fmt::format("{} is {} {}, but the graph takes {} {}", tensor_label(name),
                             tensor->stored_type(), shape_text(tensor->shape()),
                             name_of(binding.operand.dtype), shape_text(shape));
      } else {
        binding.listed = oriented(binding, candidate, *tensor);
        filling_.tensors[index] = *tensor;
        filling_.taken.insert(name);
        return;
      }
    }
    if (!misfit.empty()) {
      fail<UnsupportedError>("{}; the weights are those of another architecture", misfit);
    }
  }

  /// Fills a head that is tied to the embedding, which a checkpoint has only under the embedding's
  /// name.
  void by_tie(std::size_t index) {
    const Binding& head = bindings_[index];
    if (!is_open(index) || !head.purpose.is_layer_weight() || head.candidates.empty()) return;
    for (std::size_t other = 0; other < bindings_.size(); ++other) {
      const Binding& twin = bindings_[other];
      const bool has_table = head.purpose.duty == Duty::table || twin.purpose.duty == Duty::table;
      if (!filling_.tensors[other] || !has_table ||
          twin.shape_as(twin.listed) != head.shape_as(head.listed)) {
        continue;
      }
      const std::vector<float> old = sample_of(twin.as(twin.listed));
      if (varies(old) && drift(old, sample_of(head.as(head.listed))) < farthest_twin) {
        filling_.tensors[index] = filling_.tensors[other];
        return;
      }
    }
  }

  struct Match {
    std::size_t index;
    const NamedTensor* entry;
    bool is_transposed;
  };

  /// Matches the remaining constants by value, since a fine-tune stays close to its base. Matrices
  /// are distinct enough to be matched anywhere, but vectors only within their module.
  void by_values() {
    const std::vector<const NamedTensor*> leftovers = filling_.leftovers();
    std::map<std::pair<const NamedTensor*, bool>, std::vector<float>> samples;
    std::vector<Match> matches;
    for (std::size_t index = 0; index < bindings_.size(); ++index) {
      if (!is_open(index) || bindings_[index].purpose.duty == Duty::kernel) continue;
      const Tensor& value = bindings_[index].operand.value;
      const Shape shape = squeezed(value.shape());
      std::vector<float> old;
      for (const NamedTensor* entry : leftovers) {
        if (shape.size() < 2 && !is_in_module(bindings_[index], entry->name)) continue;
        for (const bool turns : {false, true}) {
          const Tensor& tensor = entry->tensor;
          if (turns && (value.shape().size() != 2 ||
                        tensor.shape() != Shape{value.shape()[1], value.shape()[0]})) {
            continue;
          }
          if (turns ? shape.size() != 2 : squeezed(tensor.shape()) != shape) continue;
          if (old.empty()) old = sample_of(value);
          std::vector<float>& fresh = samples[{entry, turns}];
          if (fresh.empty()) fresh = sample_of(turns ? transposed(tensor) : tensor);
          if (std::isfinite(drift(old, fresh))) matches.push_back({index, entry, turns});
        }
      }
    }
    for (const Match& match : matches) {
      const auto is_rival = [&](const Match& other) {
        const bool is_same_constant =
            bindings_[other.index].operand.root() == bindings_[match.index].operand.root();
        return other.index == match.index ? &other != &match
                                          : other.entry == match.entry && !is_same_constant;
      };
      if (std::ranges::none_of(matches, is_rival)) take(match);
    }
  }

  bool is_in_module(const Binding& binding, const std::string& name) const {
    const std::string own = filling_.alignment.to_graph(name);
    const std::string& module = binding.scope.module;
    // BERT's head lends its own bias to the layer inside it.
    const bool is_lent =
        binding.purpose.leaf == leaf_of(own) && parent_of(own) == parent_of(module);
    return binding.scope.is_known() && (parent_of(own) == module || is_lent);
  }

  /// Integers are part of the graph's structure, and are never replaced.
  void check_integers() const {
    for (const Edge& edge : filling_.graph.file->net.edges) {
      if (!edge.constant) continue;
      const Tensor* given = source_.find(filling_.alignment.to_source(edge.name));
      if (given == nullptr || info(given->dtype()).kind != Kind::integer) continue;
      const Tensor& own = edge.constant->stored;
      if (own.dtype() == given->dtype() && own.shape() == given->shape() &&
          own.read_all() != given->read_all()) {
        fail<UnsupportedError>(
            "{} has other integers than the graph, which cannot take them; --exclude keeps the "
            "graph's own",
            tensor_label(edge.name));
      }
    }
  }

  void take(const Match& match) {
    Binding& binding = bindings_[match.index];
    binding.listed = {filling_.alignment.to_graph(match.entry->name), match.is_transposed};
    binding.candidates = {binding.listed};
    binding.likeliest = 0;
    filling_.tensors[match.index] = match.entry->tensor;
    if (filling_.taken.insert(match.entry->name).second) {
      filling_.by_value.push_back(match.entry->name);
    }
  }

  Filling filling_;
  std::vector<Binding>& bindings_;
  const Model& source_;
};

}  // namespace

std::vector<const NamedTensor*> Filling::leftovers() const {
  std::vector<const NamedTensor*> found;
  for (const NamedTensor& entry : alignment.source->model.tensors()) {
    if (!taken.contains(entry.name) && !steady.contains(entry.name) && is_weight(entry.tensor) &&
        !is_derived_from_config(entry.name)) {
      found.push_back(&entry);
    }
  }
  return found;
}

Filling fill(const Graph& graph, const Alignment& alignment, Globs& exclude) {
  return Filler(graph, alignment).run(exclude);
}

}  // namespace weightcast::graphs
