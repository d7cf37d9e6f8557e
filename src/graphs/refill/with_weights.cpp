// Giving the graphs of an export the weights of a checkpoint.

#include <algorithm>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/sampling/sampling.h"
#include "graphs/exports.h"
#include "graphs/refill/fill.h"
#include "graphs/refill/proof.h"
#include "graphs/refill/samples.h"
#include "graphs/refill/settings.h"
#include "graphs/store.h"
#include "io/relay.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

using graphs::Binding;
using graphs::Filling;
using graphs::Source;

void leave_out(Globs exclude, std::vector<Source>& sources) {
  for (Source& source : sources) {
    source.model = filter(source.model, [&](const std::string& name) {
      if (!source.is_matched(exclude, name)) return true;
      source.left_out.push_back(name);
      return false;
    });
  }
}

class Refiller {
 public:
  Refiller(const Model& graphs, const Model& checkpoint, const std::vector<std::string>& exclude,
           const Context& context, const std::optional<Model>& exported_from)
      : graphs_(graphs),
        checkpoint_(checkpoint),
        exported_from_(exported_from),
        exclude_(exclude),
        context_(context),
        result_(graphs.without_tensors()) {}

  Model run() && {
    const auto& all = graphs_.origin.graphs;
    sources_ = sources_in(checkpoint_);
    if (exported_from_) exported_sources_ = sources_in(*exported_from_);
    for (std::size_t i = 0; i < all.size(); ++i) {
      located(path_label(all[i]->info.path), [&] { fill(i); });
    }
    const auto has_nothing = [](const auto& entry) { return entry.second.empty(); };
    if (std::ranges::all_of(taken_, has_nothing)) fail_unrelated();
    for (auto& [index, filling] : fillings_) {
      Filling& each = filling;
      located(path_label(each.graph.info.path), [&] { check(each); });
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto found = fillings_.find(i);
      found == fillings_.end() ? keep(*all[i]) : add(i, found->second);
    }
    warn_of_idle_globs();
    note_unused();
    const auto is_new_denoiser = [](const auto& entry) {
      return entry.second.graph.info.role == "denoiser" && !entry.second.taken.empty();
    };
    if (is_pipeline() && std::ranges::any_of(fillings_, is_new_denoiser)) {
      follow_sampling(checkpoint_, result_, context_);
    }
    return std::move(result_);
  }

 private:
  static bool has_weights(const Graph& graph) {
    return std::ranges::any_of(graph.bindings,
                               [](const Binding& each) { return each.original.has_value(); });
  }

  bool is_pipeline() const {
    return std::ranges::count(graphs_.side_files, "model_index.json", &SideFile::path) > 0;
  }

  std::vector<Source> sources_in(const Model& checkpoint) const {
    std::vector<Source> sources = located(path_label(checkpoint.origin.path), [&] {
      return graphs::sources_in(checkpoint, graphs_.origin.graphs.front()->info.config, context_);
    });
    leave_out(exclude_, sources);
    return sources;
  }

  /// Finds the graph's model among the sources. Returns nothing if the graph is a component of a
  /// pipeline, and the checkpoint has only other components.
  std::optional<graphs::Alignment> locate(const Graph& graph,
                                          const std::vector<Source>& sources) const {
    const bool is_alone = graphs::parts_with_weights(graphs_.origin).size() < 2;
    if (auto found = graphs::align(graph, sources, !is_alone)) return found;
    // The names do not fit, but the values still may. Whatever stays unfilled is refused later.
    const auto own =
        is_pipeline() && !is_alone
            ? std::ranges::find(sources, graphs::component_of(graph), &Source::component)
            : sources.begin();
    if (own == sources.end()) return std::nullopt;
    return graphs::align(graph, sources, false).value_or(graphs::Alignment{&*own, "", ""});
  }

  void fill(std::size_t index) {
    const Graph& graph = *graphs_.origin.graphs[index];
    if (!has_weights(graph)) return;
    const std::optional<graphs::Alignment> alignment = locate(graph, sources_);
    if (!alignment) return;
    if (!alignment->source->model.tensors().empty()) graphs::require_refillable(graph);
    const std::optional<graphs::Alignment> exported = locate(graph, exported_sources_);
    Filling filling = exported ? graphs::fill_as_exported(graph, *exported, *alignment, exclude_)
                               : graphs::fill(graph, *alignment, exclude_);
    if (!filling.taken.empty()) graphs::require_same_settings(graph, *alignment->source);
    graphs::reinstate_dropped(filling);
    for (const auto& [other_index, other] : fillings_) {
      const bool are_apart = graph.place.has_parent_path() &&
                             graphs::component_of(other.graph) != graphs::component_of(graph);
      if (are_apart && other.alignment.source == alignment->source &&
          other.alignment.in_source == alignment->in_source) {
        fail<UsageError>("the weights fit both it and {}; pick one with --component",
                         quote(other.graph.info.part));
      }
    }
    taken_[alignment->source].insert(filling.taken.begin(), filling.taken.end());
    fillings_.emplace(index, std::move(filling));
  }

  [[noreturn]] void fail_unrelated() const {
    const auto first = [](const Model& model) {
      return model.tensors().empty() ? "none" : quote(model.tensors().front().name);
    };
    fail<UnsupportedError>("no weight of {} fits {}; their first tensors are {} and {}",
                           path_label(checkpoint_.origin.path), path_label(graphs_.origin.path),
                           first(checkpoint_), first(graphs_));
  }

  /// A glob does nothing if it matches only in a naming of the checkpoint that no graph goes by.
  void warn_of_idle_globs() {
    for (const Source& source : sources_) {
      const bool has_rival = std::ranges::any_of(taken_, [&](const auto& entry) {
        return entry.first != &source && entry.first->component == source.component;
      });
      if (has_rival && !taken_.contains(&source)) continue;
      for (const std::string& name : source.left_out) source.is_matched(exclude_, name);
    }
    for (const std::string& glob : exclude_.unused()) {
      context_.warn(fmt::format(
          "--exclude {} matches none of the weights, by the graph's names for them", quote(glob)));
    }
  }

  void check(Filling& filling) {
    const std::vector<std::string> folded = folded_away(filling, taken_[filling.alignment.source]);
    if (folded.empty()) return graphs::prove_filled(filling);
    fail<UnsupportedError>(
        "the graph has no constant for {}, which the export folded into others or left out. "
        "Export the new weights instead. If they are unchanged, --exported-from MODEL shows that, "
        "and --exclude keeps what the graph has",
        quote_some(folded));
  }

  void put(const std::string& name, const Tensor& tensor) {
    if (result_.find(name) == nullptr) result_.add(name, tensor);
  }

  /// Copies the graph's tensors into the result, except those that `replaced` names.
  void copy(const Graph& graph, const std::set<std::string>& replaced) {
    for (const NamedTensor& entry : graphs_.tensors()) {
      if (entry.name.starts_with(graph.prefix) && !replaced.contains(entry.name)) {
        put(entry.name, entry.tensor);
      }
    }
  }

  void keep(const Graph& graph) {
    if (!has_weights(graph)) return;
    // Stray weights may be this graph's model, unrecognised because it lacks a layer. They cannot
    // be the safety checker, which no single-file checkpoint has.
    std::vector<std::string> strays = graphs::stray_weights(checkpoint_, context_);
    std::erase_if(strays, [&](const std::string& name) { return exclude_.match(name); });
    if (!strays.empty() && graph.info.part != "safety_checker") {
      fail<UnsupportedError>(
          "no known model of {} fits {}, but {} may be an incomplete one; pass --exclude for those "
          "weights if the graph is to keep its own",
          path_label(checkpoint_.origin.path), quote(graph.info.part), quote_some(strays));
    }
    copy(graph, {});
    context_.warn(
        fmt::format("{} keeps its weights: none of the new ones fit it", quote(graph.info.part)));
  }

  void add(std::size_t index, const Filling& filling) {
    const Graph& graph = filling.graph;
    std::set<std::string> replaced;
    std::set<std::string> unfilled;
    for (std::size_t i = 0; i < graph.bindings.size(); ++i) {
      const Binding& binding = graph.bindings[i];
      const std::string name = graph.prefix + binding.listed.name;
      const std::string old_name =
          graph.prefix + graphs_.origin.graphs[index]->bindings[i].listed.name;
      if (const std::optional<Tensor>& tensor = filling.tensors[i]) {
        const Shape shape = binding.shape_as(binding.listed);
        const bool keeps_shape =
            tensor->shape() == shape || binding.purpose.duty == graphs::Duty::unknown;
        put(name, keeps_shape ? *tensor : graphs::in_single_elements(*tensor).reshaped(shape));
        replaced.insert(old_name);
      } else if (binding.original) {
        put(name, graphs_.at(old_name));
        if (filling.kept.contains(i)) unfilled.insert(name);
      }
    }
    std::vector<std::string> reinstated;
    for (const graphs::Insertion& each : graph.insertions) {
      put(graph.prefix + each.name,
          filling.alignment.source->model.at(filling.alignment.to_source(each.name)));
      reinstated.push_back(each.name);
    }
    copy(graph, replaced);
    result_.origin.graphs[index] = std::make_shared<Graph>(graph);

    note(graph, fmt::format("bound {} of {}", counted(filling.taken.size(), "parameter"),
                            path_label(checkpoint_.origin.path)));
    if (!filling.by_value.empty()) {
      note(graph, "recognised by their values: " + quote_some(filling.by_value));
    }
    if (!reinstated.empty()) {
      note(graph,
           "added nodes for what the export had dropped as all 1 or 0: " + quote_some(reinstated));
    }
    if (!unfilled.empty()) {
      note(graph, "kept the graph's own values: " +
                      quote_some(std::vector(unfilled.begin(), unfilled.end())));
    }
  }

  void note(const Graph& graph, const std::string& text) {
    result_.origin.notes.add(graph.prefix.empty() ? text
                                                  : printable(graph.info.part) + ": " + text);
  }

  void note_unused() {
    std::set<std::string> unused;
    for (const auto& [index, filling] : fillings_) {
      for (const NamedTensor* entry : filling.leftovers()) {
        if (!taken_[filling.alignment.source].contains(entry->name)) unused.insert(entry->name);
      }
    }
    if (unused.empty()) return;
    result_.origin.notes.add(fmt::format("no graph uses {}: {}", counted(unused.size(), "tensor"),
                                         quote_some(std::vector(unused.begin(), unused.end()))));
  }

  const Model& graphs_;
  const Model& checkpoint_;
  const std::optional<Model>& exported_from_;
  Globs exclude_;
  const Context& context_;
  Model result_;
  std::vector<Source> sources_;
  std::vector<Source> exported_sources_;
  std::map<std::size_t, Filling> fillings_;
  std::map<const Source*, std::set<std::string>> taken_;
};

}  // namespace

Model with_weights(const Model& graphs, const Model& checkpoint,
                   const std::vector<std::string>& exclude, const Context& context,
                   const std::optional<Model>& exported_from) {
  if (graphs.origin.graphs.empty()) {
    fail<UsageError>("--weights fills an ONNX or OpenVINO graph, and {} is {}",
                     path_label(graphs.origin.path), graphs.origin.format);
  }
  if (graphs.origin.is_raw) fail<UsageError>("--raw only copies, so it does not go with --weights");
  const io::AmbientContext ambient(context);  // Comparing values can set off a download.
  return Refiller(graphs, checkpoint, exclude, context, exported_from).run();
}

Model with_not_folded(Model graphs, const std::vector<std::string>& globs) {
  if (globs.empty()) return graphs;
  if (graphs.origin.graphs.empty()) {
    fail<UsageError>("--not-folded is about an ONNX or OpenVINO graph, and {} is {}",
                     path_label(graphs.origin.path), graphs.origin.format);
  }
  for (std::shared_ptr<const Graph>& graph : graphs.origin.graphs) {
    Graph stated = *graph;
    stated.not_folded = Pattern::any_glob(globs);
    graph = std::make_shared<Graph>(std::move(stated));
  }
  return graphs;
}

}  // namespace weightcast
