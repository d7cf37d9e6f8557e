#include "graphs/refill/checkpoint.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/layouts/shapes.h"
#include "families/layouts/translate.h"
#include "families/parts.h"
#include "graphs/refill/samples.h"
#include "transforms/edit.h"

namespace weightcast::graphs {
namespace {

/// An ending that more names than this have, such as "weight", says nothing about a prefix.
constexpr std::size_t most_namesakes = 8;

/// Where each of a name's endings starts, the whole name first.
std::vector<std::size_t> endings_of(std::string_view name) {
  std::vector<std::size_t> starts{0};
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '.') starts.push_back(i + 1);
  }
  return starts;
}

/// Whether the graph's prefix `own` and the checkpoint's prefix `theirs` can name the same model.
/// Either side may wrap the model, but an "encoder." is not a "decoder.", however alike they are.
bool can_stand_for(std::string_view own, std::string_view theirs) {
  static const Pattern wrapper(
      R"((^|\.)(_?(orig_|base_|auto_)?mod(el|ule)?|transformer|net|backbone)\.$)");
  if (own.empty() || theirs.empty()) return true;
  return leaf_of(parent_of(own)) != leaf_of(parent_of(theirs)) &&
         (wrapper.found_in(own) || wrapper.found_in(theirs));
}

struct Score {
  std::size_t fitting = 0;
  std::size_t named = 0;

  auto operator<=>(const Score&) const = default;
};

using Prefixes = std::pair<std::string, std::string>;

std::set<Prefixes> likely_prefixes(const Graph& graph, const Model& model) {
  std::unordered_map<std::string_view, std::vector<std::string_view>> prefixes_of;
  for (const NamedTensor& entry : model.tensors()) {
    const std::string_view name = entry.name;
    for (const std::size_t start : endings_of(name)) {
      prefixes_of[name.substr(start)].push_back(name.substr(0, start));
    }
  }
  std::map<Prefixes, std::size_t> votes;
  for (const Binding& binding : graph.bindings) {
    for (const Parameter& candidate : binding.candidates) {
      const std::string_view name = candidate.name;
      for (const std::size_t start : endings_of(name)) {
        const auto found = prefixes_of.find(name.substr(start));
        const bool is_leaf = start > 0 && name.find('.', start) == std::string_view::npos;
        if (is_leaf || found == prefixes_of.end() || found->second.size() > most_namesakes) {
          continue;
        }
        const std::string_view own = name.substr(0, start);
        for (const std::string_view theirs : found->second) {
          if (can_stand_for(own, theirs)) ++votes[{std::string(own), std::string(theirs)}];
        }
      }
    }
  }
  std::size_t most = 0;
  for (const auto& [prefixes, count] : votes) most = std::max(most, count);
  std::set<Prefixes> likely{{"", ""}};
  for (const auto& [prefixes, count] : votes) {
    if (2 * count > most) likely.insert(prefixes);
  }
  return likely;
}

Score score_of(const Graph& graph, const Alignment& alignment) {
  Score score;
  for (const Binding& binding : graph.bindings) {
    bool is_named = false;
    bool fits = false;
    for (const Parameter& candidate : binding.candidates) {
      const Tensor* tensor = alignment.source->model.find(alignment.to_source(candidate.name));
      is_named = is_named || tensor != nullptr;
      fits = fits || (tensor != nullptr &&
                      squeezed(tensor->shape()) == squeezed(binding.shape_as(candidate)));
    }
    score.named += is_named ? 1 : 0;
    score.fitting += fits ? 1 : 0;
  }
  return score;
}

std::string label_of(const Alignment& alignment) {
  const std::string& component = alignment.source->component;
  return quote((component.empty() ? "" : component + "/") + alignment.in_source);
}

}  // namespace

std::vector<Source> sources_in(const Model& checkpoint, const std::optional<std::string>& config,
                               const Context& context) {
  const std::vector<Part> parts = find_parts(checkpoint, context);
  const Model whole = with_shapes(checkpoint, lost_shapes(checkpoint, parts));
  const bool has_several = parts.size() > 1 || !whole.components.empty();
  std::vector<Source> sources;
  for (const Component& component : whole.components) {
    sources.push_back({under_prefix(whole, component.name + "/"), component.name});
    sources.back().model.config = component.config;
  }
  if (!has_several) sources.push_back({whole, ""});
  for (const Part& part : parts) {
    const std::string component = has_several ? part.component : "";
    const Model model = extract(whole, parts, part);
    if (has_several && whole.components.empty()) sources.push_back({model, component});
    if (part.side() == Side::huggingface) continue;
    Json known = known_config(whole, part);
    if (known.is_null() && config && !has_several) known = parse_python_json(*config);
    const NameMap map(Facts(*part.family, model, known));
    if (map.empty()) continue;
    Translation translation = translate(model, *part.family, map, Side::huggingface);
    for (const std::string& name : translation.unknown) translation.model.add(name, model.at(name));
    if (part.slot != nullptr) {
      const Pattern unused = Pattern::any_glob(part.slot->unused);
      translation.model = filter(translation.model,
                                 [&](const std::string& name) { return !unused.found_in(name); });
    }
    sources.push_back({std::move(translation.model), component});
  }
  return sources;
}

std::vector<std::string> stray_weights(const Model& checkpoint, const Context& context) {
  const std::vector<Part> parts = find_parts(checkpoint, context);
  if (parts.empty() || !checkpoint.components.empty()) return {};
  std::vector<std::string> names;
  for (const NamedTensor& entry : checkpoint.tensors()) {
    if (entry.tensor.shape().size() > 1 && entry.name.ends_with(".weight") &&
        owner_of(entry.name, parts) == nullptr) {
      names.push_back(entry.name);
    }
  }
  return names;
}

std::string Alignment::to_source(const std::string& name) const {
  return name.starts_with(in_graph) ? in_source + name.substr(in_graph.size()) : name;
}

std::string Alignment::to_graph(const std::string& name) const {
  return name.starts_with(in_source) ? in_graph + name.substr(in_source.size()) : name;
}

std::string component_of(const Graph& graph) {
  const std::string folder = path_text(graph.info.path.parent_path().filename());
  return folder == "vae_encoder" || folder == "vae_decoder" ? "vae" : folder;
}

std::optional<Alignment> align(const Graph& graph, const std::vector<Source>& sources,
                               bool needs_most) {
  const std::string component = component_of(graph);
  const bool is_labelled =
      !component.empty() && std::ranges::count(sources, component, &Source::component) > 0;
  std::optional<Alignment> best;
  std::optional<Alignment> rival;
  Score highest;
  const auto named = static_cast<std::size_t>(std::ranges::count_if(
      graph.bindings, [](const Binding& binding) { return !binding.candidates.empty(); }));
  for (const Source& source : sources) {
    const bool is_other = !source.component.empty() && source.component != component;
    if (is_other && (is_labelled || graph.place.has_parent_path())) continue;
    for (const Prefixes& prefixes : likely_prefixes(graph, source.model)) {
      const Alignment alignment{&source, prefixes.first, prefixes.second};
      const Score score = score_of(graph, alignment);
      // On less evidence, a change of prefix could take one layer for another.
      if (prefixes != Prefixes() && 2 * score.named <= named) continue;
      if (score > highest) {
        highest = score;
        best = alignment;
        rival.reset();
      } else if (best && score == highest && label_of(*best) != label_of(alignment)) {
        rival = alignment;
      }
    }
  }
  if (needs_most && 2 * highest.fitting < named) return {};
  if (best && rival) {
    fail<UsageError>(
        "the weights under {} and those under {} fit it equally; --exclude one of them",
        label_of(*best), label_of(*rival));
  }
  return best;
}

}  // namespace weightcast::graphs
