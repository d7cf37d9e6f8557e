#include <algorithm>
#include <numeric>

#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/json.h"
#include "core/pattern.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "encodings/grouping.h"
#include "families/side_files.h"
#include "families/targets/check.h"
#include "formats/table.h"
#include "io/relay.h"
#include "operations/arrange.h"
#include "operations/destination.h"
#include "operations/file_names.h"
#include "operations/interpret.h"
#include "operations/metadata_types.h"
#include "operations/replacing.h"
#include "operations/retype.h"
#include "operations/size_budget.h"
#include "operations/stale.h"
#include "transforms/edit.h"
#include "weightcast/convert.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

const Format& output_format(const fs::path& output, bool is_folder, std::string_view name) {
  const Format* format =
      is_folder ? &formats().front() : format_by_extension(path_text(output.extension()));
  if (!name.empty()) {
    const auto named = std::ranges::find(formats(), lowercase(name), &Format::name);
    format = named != formats().end() ? &*named : format_by_extension("." + std::string(name));
  }
  if (format != nullptr && format->writer != nullptr) return *format;
  std::vector<std::string> choices;
  for (const Format& each : formats()) {
    if (each.writer != nullptr) {
      choices.push_back(fmt::format("{} ({})", each.name, fmt::join(each.extensions, " ")));
    }
  }
  fail<UsageError>("{}; weightcast writes {}, and a folder if the name ends in /",
                   name.empty()
                       ? "cannot tell a format to write from the name " + path_label(output)
                       : "cannot write the format " + quote(name),
                   fmt::join(choices, ", "));
}

/// Fills each shard in order, up to `limit` bytes of tensors; a larger tensor gets one to itself.
std::vector<Model> split(const Model& model, std::uint64_t limit) {
  std::vector<Model> shards(1);
  std::uint64_t bytes = 0;
  for (const NamedTensor& entry : model.tensors()) {
    if (bytes > 0 && bytes + entry.tensor.bytes() > limit) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().add(entry);
    bytes += entry.tensor.bytes();
  }

  shards.front().metadata = model.metadata;
  return shards;
}

class Planner {
 public:
  Planner(const Model& model, const fs::path& output, const ConvertOptions& options,
          const Context& context)
      : source_(model),
        options_(options),
        context_(context),
        format_(output_format(output, !output.has_filename(), options.format)),
        writer_(*format_.writer) {
    plan_.input = model.origin.path;
    plan_.format = format_.name;
    plan_.folder = !output.has_filename();
    plan_.output = plan_.folder ? output.parent_path() : output;
    plan_.force = options.force;
    plan_.notes = model.origin.notes;
    storage_ = {plan_.format, plan_.folder};
  }

  Plan run(SizeBudget* budget = nullptr) {
    check_output_suits_model();
    std::optional<Model> edited;
    if (!options_.loras.empty()) edited = with_loras();
    if (selects())
      edited = select(edited ? *edited : source_, options_.include, options_.exclude, context_);
    Arranged arranged = located(path_label(plan_.input), [&] {
      return arrange(edited ? *edited : source_, options_, storage_.container(), plan_.folder,
                     plan_.notes, context_);
    });
    loader_ = arranged.loader;
    is_rearranged_ =
        arranged.model &&
        !std::ranges::equal(arranged.model->tensors(), (edited ? *edited : source_).tensors(), {},
                            &NamedTensor::name, &NamedTensor::name);
    if (arranged.model) edited = std::move(arranged.model);
    check_is_one_model(edited ? *edited : source_);
    if (!options_.renames.empty()) {
      edited = rename(edited ? *edited : source_, options_.renames, context_);
    }
    retyped_ = retype(edited ? *edited : source_, format_, options_, loader_, budget, plan_.notes,
                      context_);
    retyped_.changes_values |= !options_.loras.empty();
    plan_.patched = std::move(retyped_.patched);
    Model& model = retyped_.model;
    if (plan_.folder) {
      for (const SideFile& file : model.side_files) {
        add_plain_file(plan_.output / file.path, file.bytes);
      }
    }
    if (model.components.empty()) {
      add_model(std::move(model), plan_.output);
    } else {
      add_components(model);
    }
    io::check(destination_of(plan_));
    return std::move(plan_);
  }

 private:
  bool selects() const { return !options_.include.empty() || !options_.exclude.empty(); }

  Model with_loras() {
    Merged merged = merge(source_, options_.loras, options_.allow_unmatched, context_);
    plan_.merges = std::move(merged.reports);
    for (const MergeReport& report : plan_.merges) {
      for (const std::string& note : report.notes) add_note(path_label(report.lora) + ": " + note);
    }
    return std::move(merged.model);
  }

  void check_output_suits_model() const {
    if (plan_.output.empty()) fail<UsageError>("the output has no name");
    const std::optional<FileName> name =
        parse_file_name(plan_.folder ? "" : path_text(plan_.output.filename()));
    if (name && name->shards > 1 && !source_.origin.is_raw) {
      fail<UsageError>(
          "{} is named as one shard, but would get the whole model; write {}{} with --shard-size",
          path_label(plan_.output), printable(name->base), name->extension);
    }
    if (options_.shard_size > 0 && writer_.sharding == Sharding::none) {
      fail<UsageError>("{} cannot be sharded", format_.name);
    }
  }

  void check_is_one_model(const Model& model) const {
    if (!model.components.empty() && !plan_.folder) {
      std::vector<std::string> names;
      for (const Component& component : model.components) {
        names.push_back(printable(component.name));
      }
      fail<UsageError>(
          "{} is a pipeline; pick one of {} with --component, end the output with / to write a "
          "folder, or pass --layout original for one checkpoint",
          path_label(source_.origin.path), fmt::join(names, ", "));
    }
  }

  void add_components(const Model& bundle) {
    std::size_t placed = 0;
    for (const Component& component : bundle.components) {
      Model part = under_prefix(bundle, component.name + "/");
      part.metadata = component.metadata;
      part.config = component.config;
      placed += part.tensors().size();
      if (part.tensors().empty()) {
        context_.warn("no tensor of " + quote(component.name) +
                      " is left, and model_index.json still lists it");
        continue;
      }
      const std::size_t first = plan_.tensors.size();
      add_model(std::move(part), plan_.output / path_from_text(component.name));
      for (PlannedTensor& tensor : std::span(plan_.tensors).subspan(first)) {
        tensor.name.insert(0, component.name + "/");
      }
    }
    if (placed < bundle.tensors().size()) {
      fail<UsageError>(
          "in a pipeline, --rename must leave each name under a component, as in 'unet/'");
    }
  }

  /// `place` is the file to write or, if the plan is for a folder, the folder.
  void add_model(Model model, const fs::path& place) {
    if (retyped_.changes_values) refresh_after_recoding(model);
    const fs::path path = plan_.folder ? place / path_from_text(file_name_for(model)) : place;
    if (model.config && plan_.folder) {
      if (retyped_.changes_values || is_rearranged_) {
        check_config_explains(model, retyped_.decodes_encodings, context_);
      }
      add_plain_file(place / "config.json", byte_tensor(*model.config));
    }
    std::optional<Model> grouped;
    if (!options_.target.empty() || loader_ != nullptr) grouped = model;
    model = encodings::expand(std::move(model));
    finish_metadata(model);
    if (model.find("") != nullptr && format_.name != "npy") {
      plan_.notes.emplace_back("the tensor has no name; --rename '^=NAME' gives it one");
    }
    add_shards(model, path);
    if (!grouped) return;
    grouped->metadata = model.metadata;
    check_against_targets(*grouped);
  }

  void check_against_targets(const Model& model) {
    if (!options_.target.empty()) {
      const Target& target = find_target(options_.target);
      const std::vector<std::string> found = obstacles(target, model, storage_, context_);
      if (!found.empty()) {
        fail<UnsupportedError>("{} would not load in {}:\n  {}", path_label(plan_.output),
                               target.title, fmt::join(found, "\n  "));
      }
      for (const std::string& caution : cautions(target, model, storage_, context_))
        add_note(caution);
    }
    if (storage_.container() == Container::gguf && retyped_.model.components.empty()) {
      plan_.loads_in = targets_that_load(model, storage_, context_);
    }
  }

  void add_note(const std::string& note) {
    if (std::ranges::count(plan_.notes, note) == 0) plan_.notes.push_back(note);
  }

  void finish_metadata(Model& model) {
    Metadata& metadata = model.metadata;
    if (model.config && !plan_.folder) metadata[std::string(config_key)] = *model.config;
    // Without its config, a PEFT adapter has lost its scale.
    const auto scales =
        plan_.folder ? std::nullopt : SideFiles{model.side_files}.text(adapters::peft_config_file);
    if (scales) metadata[std::string(adapters::peft_config_key)] = *scales;
    if (source_.origin.is_raw && is_paddles(source_.origin.format)) metadata["format"] = "pd";
    drop_stale_hashes(model);
    set_metadata(metadata, options_.set);
    if (!writer_.holds_metadata_types) record_types(metadata);
  }

  /// One file at `path`, or several named after it and their index.
  void add_shards(const Model& model, const fs::path& path) {
    const std::vector<Model> parts =
        options_.shard_size > 0 ? split(model, options_.shard_size) : std::vector<Model>();
    const std::span<const Model> shards = parts.empty() ? std::span<const Model>(&model, 1) : parts;
    const FileName name{path_text(path.stem()), path_text(path.extension())};
    storage_.is_sharded = shards.size() > 1;
    Json weight_map = Json::object();
    for (std::size_t i = 0; i < shards.size(); ++i) {
      const std::string file =
          shards.size() == 1 ? path_text(path.filename()) : name.shard_name(i + 1, shards.size());
      add_weight_file(path.parent_path() / path_from_text(file), shards[i],
                      {model, i, shards.size(), retyped_.mix,
                       loader_ != nullptr && loader_->is_ggml, loader_ != nullptr});
      if (shards.size() == 1) continue;
      for (const NamedTensor& entry : shards[i].tensors()) weight_map[entry.name] = file;
    }
    if (shards.size() > 1 && writer_.sharding == Sharding::indexed) {
      std::uint64_t total = 0;
      for (const NamedTensor& entry : model.tensors()) total += entry.tensor.bytes();
      const Json index{{"metadata", {{"total_size", total}}}, {"weight_map", weight_map}};
      add_plain_file(path.parent_path() / path_from_text(name.index_name()),
                     byte_tensor(dump_json(index, 2) + "\n"));
    }
    plan_replacing(path.parent_path(), name, shards.size() > 1, source_.origin, plan_, context_);
  }

  std::string file_name_for(const Model& model) const {
    const std::string config = model.config.value_or("");
    const bool is_adapter =
        std::ranges::any_of(model.side_files,
                            [](const SideFile& file) {
                              return file.path.filename() == adapters::peft_config_file;
                            }) &&
        adapters::looks_like_adapter(model);
    std::string_view stem = is_adapter ? "adapter_model" : writer_.stem;
    static const Pattern of_diffusers(R"re("_(diffusers_version|class_name)")re");
    if (of_diffusers.found_in(config)) stem = writer_.diffusers_stem;
    return fmt::format("{}{}", stem, format_.extensions.front());
  }

  /// A hash of the data holds only if the same bytes come out, in the same order and format.
  void drop_stale_hashes(Model& model) {
    const std::vector<std::string> keys = data_hash_keys(model.metadata);
    if (keys.empty()) return;
    const bool same_tensors = !retyped_.changes_values && !is_rearranged_ && !selects() &&
                              options_.shard_size == 0 && source_.origin.notes.empty() &&
                              source_.origin.files.size() == 1;
    if (same_tensors && source_.origin.format == format_.name &&
        std::ranges::is_sorted(writer_.lay_out(model, {model}).places, {}, &Placement::offset)) {
      return;
    }
    for (const std::string& key : keys) model.metadata.erase(key);
    plan_.notes.push_back("dropped hashes that no longer hold: " + quote_some(keys));
  }

  void add_plain_file(const fs::path& path, const Tensor& bytes) {
    plan_.files.push_back({path, bytes.bytes(), {{0, bytes}}});
  }

  void add_weight_file(const fs::path& path, const Model& shard, const Setting& setting) {
    Layout layout = located(path_label(path), [&] { return writer_.lay_out(shard, setting); });
    for (std::size_t i = 0; i < layout.places.size(); ++i) {
      const NamedTensor& entry = shard.tensors()[i];
      const auto found = retyped_.lineage.find(&entry.tensor.source());
      const Lineage lineage =
          found != retyped_.lineage.end()
              ? found->second
              : Lineage{std::string(entry.tensor.stored_type()), entry.tensor.bytes()};
      plan_.tensors.push_back({entry.name, entry.tensor, lineage.source_type, lineage.source_bytes,
                               lineage.recoded, lineage.reason, plan_.files.size(),
                               std::move(layout.places[i])});
    }
    plan_.files.push_back({path, layout.bytes, std::move(layout.pieces)});
    storage_.stored_shapes.merge(layout.stored_shapes);
    for (const std::string& note : layout.notes) add_note(note);
  }

  const Model& source_;
  const ConvertOptions& options_;
  const Context& context_;
  const Format& format_;
  const Writer& writer_;
  Storage storage_;
  const Loader* loader_ = nullptr;
  bool is_rearranged_ = false;
  Retyped retyped_;
  Plan plan_;
};

}  // namespace

std::uint64_t Plan::input_bytes() const {
  return std::transform_reduce(
      tensors.begin(), tensors.end(), std::uint64_t{0}, std::plus{},
      [](const PlannedTensor& each) { return each.place.shared ? 0 : each.source_bytes; });
}

std::uint64_t Plan::output_bytes() const {
  return std::transform_reduce(files.begin(), files.end(), std::uint64_t{0}, std::plus{},
                               std::mem_fn(&PlannedFile::bytes));
}

Plan plan(const Model& model, const fs::path& output, const ConvertOptions& options,
          const Context& context) {
  const io::AmbientContext ambient(context);  // Reading a tensor can set off a download.
  if (options.size == 0) return Planner(model, output, options, context).run();
  return plan_to_size(options, context, [&](const auto& with_type, auto& budget, const auto& told) {
    return Planner(model, output, with_type, told).run(&budget);
  });
}

}  // namespace weightcast
