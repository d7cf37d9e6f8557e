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

/// A graph chooses its types as it is laid out, since they depend on the operators.
bool chooses_types(const ConvertOptions& options, const Sink& sink) {
  const bool is_asked = !options.type.empty() || !options.rules.empty() || options.clamp;
  return sink.kind == Sink::Kind::files || (sink.kind == Sink::Kind::memory && is_asked);
}

}  // namespace

std::string lora_label(const MergeReport& report) {
  return report.lora.empty() ? "the LoRA" : path_label(report.lora);
}

Preparation::Preparation(const Model& model, const ConvertOptions& options, const Sink& sink,
                         const Context& context)
    : source_(model), context_(context), sink_(sink) {
  require_options_apply(options, sink.kind);
  so_far_.notes = model.origin.notes;
  if (!options.loras.empty()) merge_loras(options);
  if (!selects_tensors(options)) return;
  Model selected = select(current(), options.include, options.exclude, context);
  if (sink.is_folder) so_far_.gaps = gaps_in(selected, current(), context);
  edited_ = std::move(selected);
}

void Preparation::merge_loras(const ConvertOptions& options) {
  Merged merged = merge(current(), options.loras, options.allow_unmatched, context_);
  edited_ = std::move(merged.model);
  so_far_.merges = std::move(merged.reports);
  for (const MergeReport& report : so_far_.merges) {
    so_far_.notes.add_all(report.notes, lora_label(report));
  }
}

void Preparation::arrange(const ConvertOptions& options, const Sink& sink) {
  sink_ = sink;
  if (sink.kind == Sink::Kind::files) {
    const Container container = Storage{std::string(sink.format->name), sink.is_folder}.container();
    if (container == Container::gguf) leave_out_kernel_choices();
    located(path_label(source_.origin.path),
            [&] { arrange_in(container, sink.is_folder, options); });
    if (!sink.is_folder) require_one_model(current());
  } else if (!options.layout.empty()) {
    arrange_for_memory(options);
  }
  if (!options.renames.empty()) edited_ = rename(current(), options.renames, context_);
  // Arranging has already recognised the names that it gave.
  const bool is_arranged = sink.kind == Sink::Kind::files || !options.layout.empty();
  if (chooses_types(options, sink) &&
      (!is_arranged || !options.renames.empty() || source_.origin.is_raw)) {
    so_far_.parts = find_parts(current(), context_);
  }
}

/// The layouts of Hugging Face's libraries come with the config of a folder, if that can be had.
void Preparation::arrange_for_memory(const ConvertOptions& options) {
  const std::string layout = lowercase(options.layout);
  if (layout != "diffusers" && layout != "transformers") {
    return arrange_in(Container::file, false, options);
  }
  try {
    arrange_in(Container::folder, true, options);
  } catch (const UsageError&) {
    // A fault other than a missing config throws again.
    arrange_in(Container::file, false, options);
  } catch (const UnsupportedError&) {
    arrange_in(Container::file, false, options);
  }
}

/// Changes nothing if it throws.
void Preparation::arrange_in(Container container, bool to_folder, const ConvertOptions& options) {
  Notes notes;
  Arranged arranged =
      weightcast::arrange(current(), options, container, to_folder, notes, context_);
  so_far_.notes.add_all(notes);
  so_far_.loader = arranged.loader;
  so_far_.parts = std::move(arranged.parts);
  if (!arranged.model) return;
  const auto is_same = [](const NamedTensor& a, const NamedTensor& b) {
    return a.name == b.name && &a.tensor.source() == &b.tensor.source();
  };
  so_far_.is_rearranged =
      !std::ranges::equal(arranged.model->tensors(), current().tensors(), is_same);
  edited_ = std::move(arranged.model);
}

/// ComfyUI's newer files hold JSON that picks an attention kernel, as bytes that GGUF lacks.
void Preparation::leave_out_kernel_choices() {
  const auto is_weights = [](const std::string& name) {
    return !name.ends_with(".comfy_attention.config");
  };
  if (std::ranges::all_of(current().tensors(), is_weights, &NamedTensor::name)) return;
  so_far_.notes.add("left out ComfyUI's choices of attention kernels, which are no weights");
  edited_ = filter(current(), is_weights);
}

Conversion Preparation::finish(const ConvertOptions& options, const Context& context,
                               SizeBudget* budget) const {
  static const Writer holds_all{.holds = [](DType /*any*/) { return true; },
                                .holds_encodings = true};
  static const Format memory{.name = "memory", .writer = &holds_all};
  Conversion result = so_far_;
  if (chooses_types(options, sink_)) {
    result.model =
        retype({current(), result.parts}, sink_.format != nullptr ? *sink_.format : memory, options,
               result.loader, budget, *checks_, result.records, result.notes, context);
  } else {
    result.model = current();
  }
  return result;
}

Conversion prepare(const Model& model, const ConvertOptions& options, const Sink& sink,
                   const Context& context) {
  Preparation preparation(model, options, sink, context);
  preparation.arrange(options, sink);
  return preparation.finish(options, context);
}

}  // namespace weightcast
