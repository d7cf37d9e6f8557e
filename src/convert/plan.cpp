// Makes the plan of a conversion that ends in weight files.

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "adapters/peft_config.h"
#include "convert/destination.h"
#include "convert/neighbours.h"
#include "convert/output_format.h"
#include "convert/plan_files.h"
#include "convert/plan_graph.h"
#include "convert/plan_together.h"
#include "convert/prepare.h"
#include "convert/refresh_config.h"
#include "convert/replacing.h"
#include "convert/verdict.h"
#include "convert/withhold.h"
#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/grouping.h"
#include "encodings/spelling.h"
#include "families/linear_weights.h"
#include "families/side_files.h"
#include "families/targets/check.h"
#include "formats/table.h"
#include "io/inputs.h"
#include "io/relay.h"
#include "open/folders/file_names.h"
#include "open/interpret.h"
#include "open/like_folder.h"
#include "open/metadata_types.h"
#include "quantize/size_budget.h"
#include "quantize/type_choice.h"
#include "transforms/edit.h"
#include "weightcast/convert.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// A single file keeps in its metadata the configs without which its weights would be misread.
void embed_configs(Model& model) {
  if (model.config) model.metadata[std::string(config_key)] = *model.config;
  const SideFiles files{model.side_files};
  const auto embed = [&](const fs::path& file, std::string_view key) {
    // Parsing it keeps a damaged file out of the output.
    if (files.json(file).is_null()) return;
    model.metadata[std::string(key)] = files.text(file).value_or("");
  };
  embed(adapters::peft_config_file, adapters::peft_config_key);
  for (const CarriedFile& file : carried_files) embed(file.name, file.key);
}

/// Refuses an output that cannot hold the model, whatever is done to it.
Sink sink_for(const Model& model, const fs::path& output, const ConvertOptions& options) {
  const Format& format = output_format(output, options.format);
  if (output.empty()) fail<UsageError>("the output has no name");
  const std::optional<FileName> name = parse_file_name(path_text(output.filename()));
  if (name && name->shards > 1 && !model.origin.is_raw) {
    fail<UsageError>(
        "{} is named as one shard, but would get the whole model; write {}{} with --shard-size",
        path_label(output), printable(name->base), name->extension);
  }
  if (options.shard_size > 0 && format.writer->sharding == Sharding::none) {
    fail<UsageError>("{} cannot be sharded", format.name);
  }
  return {Sink::Kind::files, &format, !output.has_filename()};
}

class Planner {
 public:
  Planner(const Model& model, Conversion conversion, const fs::path& output,
          const ConvertOptions& options, const Context& context)
      : source_(model),
        options_(options),
        context_(context),
        format_(output_format(output, options.format)),
        writer_(*format_.writer),
        conversion_(std::move(conversion)) {
    plan_.input = model.origin.path;
    plan_.format = format_.name;
    plan_.folder = !output.has_filename();
    plan_.output = plan_.folder ? output.parent_path() : output;
    plan_.force = options.force;
  }

  /// An output that is one of several has its place checked with the others, and always tells which
  /// programs load it.
  Plan run(bool is_alone = true) {
    is_alone_ = is_alone;
    plan_.notes = std::move(conversion_.notes);
    plan_.merges = std::move(conversion_.merges);
    plan_.patched = patches_in(conversion_.records);
    changes_values_ = !options_.loras.empty();
    for (const TensorRecord& record : conversion_.records) {
      changes_values_ |= record.is_recoded;
      decodes_encodings_ |=
          record.source.encoding() != nullptr && record.result.encoding() == nullptr;
    }
    Model& model = conversion_.model;
    if (decodes_encodings_) drop_stale_quantization_files(model);
    withhold(model, options_.unset, plan_, context_);
    if (plan_.folder) {
      for (const SideFile& file : model.side_files) {
        add_plain_file(plan_, plan_.output / file.path, file.bytes);
      }
    }
    if (model.components.empty()) {
      add_model(std::move(model), plan_.output);
    } else {
      add_components(model);
    }
    describe(plan_.tensors, conversion_.records);
    if (is_alone) io::check(destination_of(plan_));
    const bool is_same_model = options_.loras.empty() && !selects_tensors(options_) &&
                               options_.renames.empty() && !conversion_.is_rearranged;
    require_no_rivals(plan_, source_.origin, is_same_model);
    return std::move(plan_);
  }

 private:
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
    if (changes_values_) refresh_after_recoding(model);
    const fs::path path = plan_.folder ? place / path_from_text(file_name_for(model)) : place;
    if (model.config && plan_.folder) {
      if (changes_values_ || conversion_.is_rearranged) {
        check_config_explains(model, decodes_encodings_);
      }
      add_plain_file(plan_, place / "config.json", byte_tensor(*model.config));
      warn_of_gaps();
    }
    // A pipeline that is written whole brings its own scheduler.
    if (conversion_.model.components.empty()) {
      require_neighbours_agree({model, conversion_.parts}, path, plan_.folder);
    }
    std::optional<Model> grouped;
    if (!options_.target.empty() || conversion_.loader != nullptr || !is_alone_) grouped = model;
    model = encodings::expand(std::move(model));
    if (format_.name == "pytorch") encodings::move_descriptions_to_tensors(model);
    finish_metadata(model);
    if (model.find("") != nullptr && format_.name != "npy") {
      plan_.notes.add("the tensor has no name; --rename '^=NAME' gives it one");
    }
    const Storage storage =
        add_weight_files(plan_, path, model,
                         {source_.origin, writer_, options_.shard_size,
                          mix_in(conversion_.records, options_.type), conversion_.loader});
    if (!grouped) return;
    grouped->metadata = model.metadata;
    check_against_targets(*grouped, storage);
  }

  /// Warns only once, however many components have a config.
  void warn_of_gaps() {
    if (conversion_.gaps.empty()) return;
    context_.warn(fmt::format(
        "config.json still describes the whole model, but the weights lack {}; a library that "
        "loads the folder will refuse it, or fill the gaps with random values",
        quote_some(std::exchange(conversion_.gaps, {}))));
  }

  void check_against_targets(const Model& model, const Storage& storage) {
    // A pipeline's parts were recognised with their components' names in front.
    const bool is_whole = conversion_.model.components.empty();
    const Recognition known(model, is_whole ? conversion_.parts : find_parts(model, context_));
    if (!options_.target.empty()) {
      const Target& target = find_target(options_.target);
      const Verdict verdict = judge_for(target, known, storage, context_);
      if (!verdict.obstacles.empty()) {
        fail<UnsupportedError>("{} would not load in {}:\n  {}", path_label(plan_.output),
                               target.title, fmt::join(verdict.obstacles, "\n  "));
      }
      for (const std::string& caution : verdict.cautions) plan_.notes.add(caution);
    }
    if ((storage.container() == Container::gguf || !is_alone_) && is_whole) {
      plan_.loads_in = targets_that_load(known, storage);
    }
  }

  void finish_metadata(Model& model) {
    Metadata& metadata = model.metadata;
    if (!plan_.folder) embed_configs(model);
    if (source_.origin.is_raw && is_paddles(source_.origin.format)) metadata["format"] = "pd";
    if (format_.name == "safetensors") record_linear_weights(model, source_.origin.is_raw);
    drop_stale_hashes(model);
    set_metadata(metadata, options_.set);
    if (!writer_.holds_metadata_types) record_types(metadata);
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
    const bool same_tensors = !changes_values_ && !conversion_.is_rearranged &&
                              !selects_tensors(options_) && options_.shard_size == 0 &&
                              source_.origin.notes.empty() && source_.origin.files.size() == 1;
    if (same_tensors && source_.origin.format == format_.name &&
        std::ranges::is_sorted(writer_.lay_out(model, {model}).places, {}, &Placement::offset)) {
      return;
    }
    for (const std::string& key : keys) model.metadata.erase(key);
    plan_.notes.add("dropped hashes that no longer hold: " + quote_some(keys));
  }

  const Model& source_;
  const ConvertOptions& options_;
  const Context& context_;
  const Format& format_;
  const Writer& writer_;
  Conversion conversion_;
  bool changes_values_ = false;
  bool decodes_encodings_ = false;
  bool is_alone_ = true;
  Plan plan_;
};

/// Prepares once, and then chooses types and lays them out until the output, headers and padding
/// included, is within `options.size`.
Plan plan_to_size(const Model& model, const fs::path& output, const ConvertOptions& asked,
                  const Context& context) {
  const Sink sink = sink_for(model, output, asked);
  SizeBudget budget(asked, *sink.format);
  const ConvertOptions& options = budget.options();
  Preparation preparation(model, options, sink, context);
  preparation.arrange(options, sink);
  const auto attempt = [&](const Context& told) {
    return Planner(model, preparation.finish(options, told, &budget), output, options, told).run();
  };
  Context quiet = context;
  quiet.on_warning = nullptr;
  const std::uint64_t smallest = attempt(quiet).output_bytes();
  if (smallest > options.size) {
    fail<UsageError>("--size {} ({}) cannot be met; the smallest that can is --size {} ({})",
                     options.size, size_text(options.size), smallest, size_text(smallest));
  }
  std::uint64_t spare = options.size - smallest;
  // Wider types can take more shards, and so more headers, so a plan that is too large is made
  // again with less to spare. With nothing to spare, the plan is the smallest one above.
  for (std::uint64_t haste = 1;; haste *= 2) {
    budget.spare = spare;
    Plan plan = attempt(haste == 1 ? context : quiet);
    if (plan.output_bytes() <= options.size) return plan;
    if (spare == 0) {
      fail<UsageError>("--size {} cannot be met; the smallest that can is --size {}", options.size,
                       plan.output_bytes());
    }
    spare -= std::min(spare, haste * (plan.output_bytes() - options.size));
  }
}

/// Keeps the output from replacing the inputs that were opened before the job began.
void spare_side_inputs(const Model& model, const ConvertOptions& options) {
  for (const Lora& lora : options.loras) io::spare(lora.weights.origin.files);
  spare_like_folder(options.like, model.origin.path);
}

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
  const io::JobInputs inputs;
  if (asks_for_release(output, options)) {
    fail<UsageError>("several types, or {{type}} in the output's name, need plan_release");
  }
  spare_side_inputs(model, options);
  if (writes_graphs(model, output, options)) return plan_graphs(model, output, options, context);
  if (options.size > 0) return plan_to_size(model, output, options, context);
  const Sink sink = sink_for(model, output, options);
  return Planner(model, prepare(model, options, sink, context), output, options, context).run();
}

std::vector<Plan> plan_together(const Model& model, std::span<const TypedOutput> outputs,
                                ConvertOptions options, const Context& context) {
  const io::AmbientContext ambient(context);
  const io::JobInputs inputs;
  spare_side_inputs(model, options);
  std::optional<Preparation> merged;
  // The usual layout depends on the type only by whether it is one of ComfyUI's schemes.
  std::map<std::pair<const Format*, bool>, Preparation> arranged;
  std::vector<Plan> plans;
  for (const auto& [type, output] : outputs) {
    options.type = type;
    if (writes_graphs(model, output, options)) {
      plans.push_back(plan_graphs(model, output, options, context));
      continue;
    }
    const Sink sink = sink_for(model, output, options);
    if (!merged) merged.emplace(model, options, sink, context);
    const auto [found, is_new] =
        arranged.try_emplace({sink.format, asks_for_a_scheme(options)}, *merged);
    if (is_new) found->second.arrange(options, sink);
    plans.push_back(Planner(model, found->second.finish(options, context), output, options, context)
                        .run(false));
  }
  io::check(destination_of(plans, true));
  return plans;
}

}  // namespace weightcast
