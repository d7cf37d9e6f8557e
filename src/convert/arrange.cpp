#include "convert/arrange.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/config.h"
#include "families/layouts/encoders.h"
#include "families/layouts/inner_models.h"
#include "families/layouts/missing_layers.h"
#include "families/layouts/missing_parts.h"
#include "families/layouts/pipeline.h"
#include "families/layouts/qkv_order.h"
#include "families/layouts/shapes.h"
#include "families/sampling/markers.h"
#include "families/targets/architecture.h"
#include "open/folders/inner_beside.h"
#include "open/like_folder.h"
#include "open/open_remote.h"
#include "quantize/type_choice.h"
#include "transforms/edit.h"
#include "transforms/rows.h"

namespace weightcast {
namespace {

bool is_folder_or_shards(const Origin& origin) {
  return is_from_folder(origin) || origin.files.size() > 1;
}

/// Whether a program is given every model. A pipeline can become one file only by its family's
/// table, and without one the program gets the denoiser.
bool gets_every_model(const Loader* loader, const Model& model, const std::vector<Part>& parts) {
  if (loader == nullptr) return true;
  const bool lacks_a_table = loader->container != Container::folder && !model.components.empty() &&
                             !parts.empty() && parts.front().family->purpose == Purpose::denoiser &&
                             parts.front().family->pipeline.slots.empty();
  return loader->takes_whole_pipelines && !lacks_a_table;
}

class Arranger {
 public:
  Arranger(Model model, std::vector<Part> parts, const SideFiles& like, Container container,
           bool to_folder, const Context& context)
      : model_(std::move(model)),
        parts_(std::move(parts)),
        like_(like),
        container_(container),
        to_folder_(to_folder),
        context_(context) {}

  const Model& model() const { return model_; }
  const Part& main() const { return parts_.front(); }
  bool lacks_layers() const { return !missing_layers(model_, parts_, main()).empty(); }

  /// The layout that suits the container, or "keep".
  std::string_view usual_layout(bool is_scaled) const {
    // A pipeline keeps its layout. So does one known model among unknown tensors, which any other
    // layout would leave out.
    if (!model_.components.empty() || (parts_.size() == 1 && is_several())) return "keep";
    const bool is_text = main().family->purpose == Purpose::text;
    const bool has_llamacpp_names = main().naming->name == "llamacpp";
    if (container_ == Container::gguf && is_text) {
      return has_llamacpp_names || !side_for("llamacpp", *main().family) ? "keep" : "llamacpp";
    }
    if (container_ == Container::gguf && !to_folder_) return "original";
    // Scaled FP8 is for ComfyUI, which applies the scales only under its own names.
    if (is_scaled && container_ == Container::file && main().family->purpose == Purpose::denoiser &&
        side_for("original", *main().family) == opposite(main().side())) {
      return "original";
    }
    // A GGUF has a config only if weightcast gave it llama.cpp's names, so those are undone.
    if (has_llamacpp_names && (to_folder_ || model_.config)) return "transformers";
    const bool becomes_a_folder = to_folder_ && !is_folder_or_shards(model_.origin);
    return becomes_a_folder && side_for("diffusers", *main().family) ? "diffusers" : "keep";
  }

  /// The layout that a program needs. If it takes a family in either naming, and the family has no
  /// table to translate names by, the current naming stays.
  std::string_view layout_for(const Loader& loader) const {
    if (is_several() && gets_every_model(&loader, model_, parts_)) {
      return to_folder_ ? "diffusers" : "original";
    }
    const Family& family = *main().family;
    const bool is_taken = loader.takes(family) == Takes::either;
    return is_taken && family.names.empty() ? std::string_view(main().naming->name) : loader.layout;
  }

  Model in_layout(std::string_view layout, const Loader* loader, Notes& notes) const {
    if (auto apart = layout == "diffusers"
                         ? with_inner_models_apart(model_, parts_, notes, context_)
                         : std::nullopt) {
      return Arranger(std::move(apart->model), std::move(apart->parts), like_, container_,
                      to_folder_, context_)
          .in_layout(layout, loader, notes);
    }
    const Rewriter rewriter{model_,
                            parts_,
                            like_,
                            notes,
                            to_folder_,
                            loader != nullptr && !loader->runs_decoders,
                            loader != nullptr};
    if (is_several() && gets_every_model(loader, model_, parts_)) {
      return whole(layout, rewriter);
    }
    const Side side = side_of(layout);
    if (is_several()) {
      require_first_part_is_the_model(model_, parts_);
      notes.add(
          fmt::format("wrote only the {}, as the program loads one model from a file; --component "
                      "picks another",
                      main().component));
    }
    return alone(rewriter, side, loader);
  }

 private:
  Side side_of(std::string_view layout) const {
    if (const std::optional<Side> side = side_for(layout, *main().family)) return *side;
    std::vector<std::string> layouts;
    for (const Naming& naming : main().family->namings) layouts.push_back(printable(naming.name));
    layouts.emplace_back("keep");
    fail_choice(layout, layouts, "{} has no layout {}; choose from {}", main().title(),
                quote(layout), fmt::join(layouts, ", "));
  }

  bool is_several() const {
    return parts_.size() > 1 || !model_.components.empty() ||
           std::ranges::any_of(model_.tensors(),
                               [&](const NamedTensor& entry) { return is_stray(entry, parts_); });
  }

  Model whole(std::string_view layout, const Rewriter& rewriter) const {
    const bool is_pipeline = !model_.components.empty();
    const bool wants_hub = layout == "diffusers" || layout == "transformers";
    if (!is_pipeline && parts_.size() == 1 &&
        (wants_hub || side_for(layout, *main().family) != main().side())) {
      require_first_part_is_the_model(model_, parts_);
      std::vector<std::string> strays;
      for (const NamedTensor& entry : model_.tensors()) {
        if (is_stray(entry, parts_)) strays.push_back(entry.name);
      }
      rewriter.notes.add(
          fmt::format("left out what is no part of {}: {}", main().title(), quote_some(strays)));
      return alone(rewriter, wants_hub ? side_for(layout, *main().family).value_or(main().side())
                                       : side_of(layout));
    }
    if (wants_hub != to_folder_ || (!wants_hub && layout != "original")) {
      fail<UsageError>(
          "{} holds several models: write a folder with --layout diffusers or a file with --layout "
          "original, or pick one with --component",
          path_label(model_.origin.path));
    }
    if (wants_hub && is_pipeline && main().family->purpose == Purpose::denoiser &&
        side_for(layout, *main().family) == opposite(main().side())) {
      fail<UsageError>("the pipeline's {0} has its original names; rename it with --component {0}",
                       printable(main().component));
    }
    if (wants_hub) return is_pipeline ? model_ : as_pipeline(rewriter);
    const auto is_in_place = [](const Part& part) {
      return part.slot == nullptr || part.side() == part.slot->side_in_file;
    };
    return !is_pipeline && std::ranges::all_of(parts_, is_in_place) ? model_
                                                                    : as_single_file(rewriter);
  }

  /// The main model by itself, with the prefix that such a file usually has, and with the sampling
  /// markers that lay beside it.
  Model alone(const Rewriter& rewriter, Side side, const Loader* loader = nullptr) const {
    Model model = rewriter.in_naming(main(), side);
    if (side == Side::native) add_inner_models(rewriter, model);
    Notes& notes = rewriter.notes;
    const bool has_prefix = container_ == Container::file && side == Side::native;
    const bool finds_prefix =
        loader == nullptr || loader->prefixes.empty() || lists(loader->prefixes, main().prefix);
    const bool keeps_prefix =
        main().side() == side && !main().prefix.ends_with('/') && finds_prefix;
    const std::string prefix = !has_prefix    ? ""
                               : keeps_prefix ? main().prefix
                                              : main().family->prefix;
    if (prefix != main().prefix && keeps_prefix) {
      notes.add("dropped the prefix " + quote(main().prefix));
    }
    Model result = model.without_tensors();
    for (NamedTensor entry : model.tensors()) {
      if (is_sampling_marker(entry.name)) continue;
      entry.name.insert(0, prefix);
      result.add(std::move(entry));
    }
    if (side == Side::native) copy_markers(model_, result);
    return result;
  }

  Model model_;
  std::vector<Part> parts_;
  const SideFiles& like_;
  Container container_;
  bool to_folder_;
  const Context& context_;
};

/// Applies the layout that suits the container. Nobody asked for that layout, so most failures to
/// apply it keep the old names and add a note.
Model in_usual_layout(const Arranger& arranger, const ConvertOptions& options, Notes& notes) {
  const std::string_view layout =
      options.renames.empty() ? arranger.usual_layout(asks_for_a_scheme(options)) : "keep";
  if (layout == "keep") return arranger.model();
  try {
    Notes changes;
    Model result = arranger.in_layout(layout, nullptr, changes);
    const auto lacks_type = [](const NamedTensor& entry) { return needs_a_type(entry.tensor); };
    if (options.type.empty() && std::ranges::any_of(result.tensors(), lacks_type)) {
      fail<UnsupportedError>(
          "some weights cannot be cut or joined as they are stored, and need --type");
    }
    notes.add_all(changes);
    return result;
  } catch (const IoError&) {
    throw;
  } catch (const Error& error) {
    // Passing --like is asking for the layout.
    if (!options.like.empty()) throw;
    // A folder in the original names, or with layers missing, is of no use to the libraries that
    // read folders.
    const bool lacks_a_fact = dynamic_cast<const UsageError*>(&error) != nullptr;
    if (lacks_a_fact && layout == "diffusers" &&
        (arranger.main().side() == Side::native || arranger.lacks_layers())) {
      throw;
    }
    notes.add(
        fmt::format("kept the names, and not those of --layout {}: {}", layout, error.what()));
    return arranger.model();
  }
}

/// The layout's name in lower case; throws if it is unknown. A family that the user describes may
/// bring a naming of its own.
std::string checked_layout(std::string_view layout, const std::vector<Part>& parts) {
  std::string name = lowercase(layout);
  const auto has_it = [&](const Part& part) { return side_for(name, *part.family).has_value(); };
  if (name.empty() || std::ranges::count(layouts, name) > 0 || std::ranges::any_of(parts, has_it)) {
    return name;
  }
  fail_choice(layout, layouts, "there is no layout {}; choose from {}", quote(layout),
              fmt::join(layouts, ", "));
}

bool takes_whole_pipeline(const Model& model, const std::vector<Part>& parts,
                          const ConvertOptions& options, Container container) {
  if (options.target.empty()) return true;
  return gets_every_model(loader_for(find_target(options.target), container, model, parts), model,
                          parts);
}

Arranged without_a_family(const Model& model, const ConvertOptions& options, Container container,
                          Notes& notes) {
  if (!options.layout.empty() && lowercase(options.layout) != "keep") {
    fail<UnsupportedError>(
        "--layout needs to know the model's family, and its names and shapes fit none; describe it "
        "with --family FILE");
  }
  if (container == Container::gguf && (!options.type.empty() || model.origin.format != "gguf")) {
    notes.add("the family is not known, so names are kept and types follow the model's structure");
  }
  if (options.target.empty()) return {};
  Arranged result{.loader = loader_for(find_target(options.target), container, model, {})};
  if (container == Container::gguf) {
    name_architecture(result.model.emplace(model), {}, result.loader, notes);
  }
  return result;
}

}  // namespace

Arranged arrange(const Model& model, const ConvertOptions& options, Container container,
                 bool to_folder, Notes& notes, const Context& context) {
  const bool is_asked = !options.layout.empty() || !options.target.empty();
  if (model.origin.is_raw) {
    if (is_asked) fail<UsageError>("--raw only copies, so it goes with neither --layout nor --for");
    return {};
  }
  const bool is_for_other_programs =
      options.target.empty() ? container == Container::gguf : options.target != "diffusers";
  if (is_for_other_programs && !to_folder && options.layout.empty()) {
    if (const std::optional<Model> pipeline = with_inner_model_beside(model, context)) {
      notes.add(fmt::format(
          "took in {} from beside it, since the original names have it inside the denoiser",
          quote(pipeline->components.back().name)));
      ConvertOptions joining = options;
      joining.layout = "original";
      return arrange(*pipeline, joining, container, to_folder, notes, context);
    }
  }
  const SideFiles like =
      options.like.empty() ? SideFiles() : read_like_folder(options.like, context);
  std::vector<Part> parts = find_parts(model, context);
  const std::string layout = checked_layout(options.layout, parts);
  if (!model.components.empty() && takes_whole_pipeline(model, parts, options, container)) {
    require_whole_pipeline(model, to_folder, options.include, options.exclude);
  }
  if (parts.empty()) return without_a_family(model, options, container, notes);

  const auto shapes = lost_shapes(model, parts);
  Model whole = with_shapes(model, shapes);
  if (!shapes.empty()) {
    notes.add(
        fmt::format("restored the dimensions that {} had lost", counted(shapes.size(), "tensor")));
  }
  // Gemma's tensors are named as Llama's are, and only a config tells them apart.
  if (!whole.config && parts.size() == 1 && parts.front().family->purpose == Purpose::text &&
      like.text("config.json")) {
    whole.config = like.text("config.json");
    parts = find_parts(whole, context);
    if (parts.empty()) return without_a_family(model, options, container, notes);
  }

  const bool for_folder = container == Container::folder || layout == "transformers";
  const bool may_respell = layout != "keep" && layout != "original" && options.renames.empty() &&
                           (is_asked || container != Container::file || asks_for_a_scheme(options));
  if (may_respell && respell(whole, parts, for_folder, notes)) parts = find_parts(whole, context);

  Arranged result;
  const bool has_target = !options.target.empty();
  if (has_target) result.loader = loader_for(find_target(options.target), container, whole, parts);
  // A plain copy keeps its rows, and so does a folder that keeps its maker's config.
  const bool is_copy =
      !is_asked && container != Container::gguf && to_folder == is_folder_or_shards(model.origin);
  if (!is_copy && layout != "keep" && !(to_folder && layout == "original")) {
    if (auto stacked = with_qkv_stacked(whole, parts, notes)) {
      whole = std::move(*stacked);
      notes.add("stacked q, k and v, which the source has interleaved head by head");
    }
  }
  const Arranger arranger(std::move(whole), std::move(parts), like, container, to_folder, context);
  if (!is_asked) {
    result.model = in_usual_layout(arranger, options, notes);
  } else if (layout == "keep" || (layout.empty() && result.loader == nullptr)) {
    result.model = arranger.model();
  } else {
    const std::string_view wanted = layout.empty() ? arranger.layout_for(*result.loader) : layout;
    result.model = arranger.in_layout(wanted, result.loader, notes);
  }
  if (arranger.main().family->purpose == Purpose::text && container != Container::gguf) {
    Model& encoder = *result.model;
    if (may_respell && for_folder) respell(encoder, find_parts(encoder, context), true, notes);
  }
  if (layout != "keep" && result.model->components.empty()) {
    carry_settings(arranger.model(), arranger.main(), to_folder, *result.model, notes, context);
  }
  result.parts = find_parts(*result.model, context);
  if (lowercase(options.target) == "comfyui" && container == Container::file) {
    add_tokenizer_tensor(*result.model, result.parts, like, {model.side_files});
  }
  if (container == Container::gguf) {
    name_architecture(*result.model, result.parts, result.loader, notes);
    if (!has_target) result.loader = &portable_loader(arranger.main().family->purpose);
  }
  return result;
}

}  // namespace weightcast
