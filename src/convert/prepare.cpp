#include "convert/prepare.h"

#include <algorithm>
#include <optional>
#include <set>

#include "convert/arrange.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/parts.h"
#include "families/targets/check.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

void require_options_apply(const ConvertOptions& options, Sink::Kind sink) {
  struct Restricted {
    std::string_view flag;
    bool is_given;
    bool suits_memory;
  };
  // Weight files take all of these, and a graph takes none.
  const std::initializer_list<Restricted> restricted{
      {"--include", !options.include.empty(), true}, {"--exclude", !options.exclude.empty(), true},
      {"--rename", !options.renames.empty(), true},  {"--set", !options.set.empty(), true},
      {"--for", !options.target.empty(), false},     {"--layout", !options.layout.empty(), true},
      {"--size", options.size > 0, false},           {"--effort", !options.effort.empty(), true},
      {"--imatrix", !options.imatrix.empty(), true}, {"--like", !options.like.empty(), true},
      {"--shard-size", options.shard_size > 0, true}};
  for (const auto& [flag, is_given, suits_memory] : restricted) {
    if (is_given && sink == Sink::Kind::graph) {
      fail<UsageError>(
          "{} does not apply to a graph; for its weights alone, add --format safetensors", flag);
    }
    if (is_given && sink == Sink::Kind::memory && !suits_memory) {
      fail<UsageError>("{} describes a file, so it needs convert and not transform", flag);
    }
  }
}

/// The tensors that were left out of a model while its other tensors stay. Dropping a whole
/// component leaves no gap, and neither does dropping a tied copy.
std::vector<std::string> gaps_in(const Model& selected, const Model& whole,
                                 const Context& context) {
  const std::vector<Part> parts = find_parts(whole, context);
  const auto model_of = [&](const std::string& name) -> std::optional<std::string> {
    if (!whole.components.empty()) return name.substr(0, name.find('/'));
    if (whole.config) return "";
    const Part* part = owner_of(name, parts);
    return part != nullptr ? std::optional(part->prefix) : std::nullopt;
  };
  std::set<std::optional<std::string>> staying;
  for (const NamedTensor& entry : selected.tensors()) staying.insert(model_of(entry.name));
  staying.erase(std::nullopt);
  std::vector<std::string> gaps;
  for (const NamedTensor& entry : whole.tensors()) {
    if (selected.find(entry.name) != nullptr || entry.tied_to) continue;
    if (staying.contains(model_of(entry.name))) gaps.push_back(entry.name);
  }
  return gaps;
}

void require_one_model(const Model& model) {
  if (model.components.empty()) return;
  std::vector<std::string> names;
  for (const Component& component : model.components) names.push_back(printable(component.name));
  fail<UsageError>(
      "{} is a pipeline; pick one of {} with --component, end the output with / to write a folder, "
      "or pass --layout original for one checkpoint",
      path_label(model.origin.path), fmt::join(names, ", "));
}

class Preparer {
 public:
  Preparer(const Model& model, const ConvertOptions& options, const Sink& sink,
           const Context& context)
      : source_(model), options_(options), sink_(sink), context_(context) {
    conversion_.notes = model.origin.notes;
  }

  Conversion run(SizeBudget* budget) && {
    require_options_apply(options_, sink_.kind);
    if (!options_.loras.empty()) merge_loras();
    if (selects_tensors(options_)) select_tensors();
    if (sink_.kind == Sink::Kind::files) {
      arrange_for_files();
    } else if (!options_.layout.empty()) {
      arrange_for_memory();
    }
    if (!options_.renames.empty()) edited_ = rename(model(), options_.renames, context_);
    choose_types(budget);
    return std::move(conversion_);
  }

 private:
  /// A model of many tensors is slow to copy, so the source stands in until a step changes it.
  const Model& model() const { return edited_ ? *edited_ : source_; }

  void merge_loras() {
    Merged merged = merge(model(), options_.loras, options_.allow_unmatched, context_);
    edited_ = std::move(merged.model);
    conversion_.merges = std::move(merged.reports);
    for (const MergeReport& report : conversion_.merges) {
      conversion_.notes.add_all(report.notes, lora_label(report));
    }
  }

  void select_tensors() {
    Model selected = select(model(), options_.include, options_.exclude, context_);
    if (sink_.is_folder) conversion_.gaps = gaps_in(selected, model(), context_);
    edited_ = std::move(selected);
  }

  void arrange_for_files() {
    const Container container =
        Storage{std::string(sink_.format->name), sink_.is_folder}.container();
    if (container == Container::gguf) leave_out_kernel_choices();
    located(path_label(source_.origin.path), [&] { arrange_in(container, sink_.is_folder); });
    if (!sink_.is_folder) require_one_model(model());
  }

  /// The layouts of Hugging Face's libraries come with the config of a folder, if that can be had.
  void arrange_for_memory() {
    const std::string layout = lowercase(options_.layout);
    if (layout != "diffusers" && layout != "transformers") {
      return arrange_in(Container::file, false);
    }
    try {
      arrange_in(Container::folder, true);
    } catch (const UsageError&) {
      // A fault other than a missing config throws again.
      arrange_in(Container::file, false);
    } catch (const UnsupportedError&) {
      arrange_in(Container::file, false);
    }
  }

  /// Changes nothing if it throws.
  void arrange_in(Container container, bool to_folder) {
    Notes notes;
    Arranged arranged = arrange(model(), options_, container, to_folder, notes, context_);
    conversion_.notes.add_all(notes);
    conversion_.loader = arranged.loader;
    if (!arranged.model) return;
    conversion_.is_rearranged = !std::ranges::equal(arranged.model->tensors(), model().tensors(),
                                                    {}, &NamedTensor::name, &NamedTensor::name);
    edited_ = std::move(arranged.model);
  }

  /// ComfyUI's newer files hold JSON that picks an attention kernel, as bytes that GGUF lacks.
  void leave_out_kernel_choices() {
    const auto is_weights = [](const std::string& name) {
      return !name.ends_with(".comfy_attention.config");
    };
    if (std::ranges::all_of(model().tensors(), is_weights, &NamedTensor::name)) return;
    conversion_.notes.add("left out ComfyUI's choices of attention kernels, which are no weights");
    edited_ = filter(model(), is_weights);
  }

  /// A graph chooses its types as it is laid out, since they depend on the operators.
  void choose_types(SizeBudget* budget) {
    static const Writer holds_all{.holds = [](DType /*any*/) { return true; },
                                  .holds_encodings = true};
    static const Format memory{.name = "memory", .writer = &holds_all};
    const bool is_asked = !options_.type.empty() || !options_.rules.empty() || options_.clamp;
    if (sink_.kind == Sink::Kind::files || (sink_.kind == Sink::Kind::memory && is_asked)) {
      conversion_.model =
          retype(model(), sink_.format != nullptr ? *sink_.format : memory, options_,
                 conversion_.loader, budget, conversion_.records, conversion_.notes, context_);
    } else {
      conversion_.model = edited_ ? std::move(*edited_) : Model(source_);
    }
  }

  const Model& source_;
  const ConvertOptions& options_;
  const Sink& sink_;
  const Context& context_;
  std::optional<Model> edited_;
  Conversion conversion_;
};

}  // namespace

std::string lora_label(const MergeReport& report) {
  return report.lora.empty() ? "the LoRA" : path_label(report.lora);
}

Conversion prepare(const Model& model, const ConvertOptions& options, const Sink& sink,
                   const Context& context, SizeBudget* budget) {
  return Preparer(model, options, sink, context).run(budget);
}

}  // namespace weightcast
