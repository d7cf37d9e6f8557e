// The four lora commands share one path: name the patches, translate and sum them, cut their ranks
// if asked to, and spell them in the dialect.

#include "weightcast/lora.h"

#include <algorithm>
#include <exception>
#include <functional>

#include "adapters/algebra/combine.h"
#include "adapters/algebra/decompose.h"
#include "adapters/algebra/difference.h"
#include "adapters/embedding.h"
#include "adapters/usable.h"
#include "adapters/write/dialects.h"
#include "adapters/write/readers.h"
#include "adapters/write/write.h"
#include "convert/refresh_config.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/inputs.h"
#include "io/relay.h"
#include "io/system.h"
#include "lora/lora_output.h"
#include "weightcast/values.h"

namespace weightcast {
namespace fs = std::filesystem;
using namespace adapters;  // NOLINT(google-build-using-namespace)
namespace {

void check(const RankLimit& limit) {
  if (limit.rank == 0) fail<UsageError>("--rank must be at least 1");
  if (limit.energy && !(*limit.energy > 0 && *limit.energy <= 1)) {
    fail<UsageError>("--energy is a share, above 0 and at most 1, such as 0.95");
  }
}

/// Factors that were computed go back to the precision that they came from.
Product in_type_of(const Product& product, DType dtype) {
  if (dtype != DType::F16 && dtype != DType::BF16) return product;
  return {recode(product.up, dtype), recode(product.down, dtype)};
}

WrittenModule report_on(const Patch& patch, const Loss& loss = {}) {
  return {patch.module + (patch.is_bias ? ".bias" : ""), algorithm_of(patch), rank_of(patch.change),
          loss.relative_error()};
}

/// Runs one command. A target chooses the dialect: the first of its own that holds the adapter.
LoraReport run_lora_job(LoraOptions options, const Context& context,
                        const std::function<LoraReport(const LoraOptions&)>& work) {
  const io::AmbientContext ambient(context);
  const io::JobInputs inputs;
  // The base was opened before the job began, so the job has not seen it read.
  if (options.base) io::spare(options.base->origin.files);
  if (options.target.empty() || !options.dialect.empty()) return work(options);
  std::vector<std::exception_ptr> refusals;
  for (const std::string_view dialect : dialects_of(find_target(options.target))) {
    options.dialect = dialect;
    try {
      return work(options);
    } catch (const UsageError&) {
      refusals.push_back(std::current_exception());
    } catch (const UnsupportedError&) {
      refusals.push_back(std::current_exception());
    }
  }
  std::rethrow_exception(refusals.front());
}

class Rewrite {
 public:
  Rewrite(std::vector<Adapter> adapters, LoraOutput output, const Model* base,
          const LoraOptions& options, const Context& context, std::span<const Lora> strengths = {})
      : output_(std::move(output)),
        dialect_(find_dialect(output_.dialect)),
        namer_(adapters, base, context),
        options_(options),
        context_(context),
        peft_config_(adapters.front().peft_config) {
    PatchesByOwner by_owner;
    for (std::size_t i = 0; i < adapters.size(); ++i) {
      Adapter& adapter = adapters[i];
      unmatched_.insert(unmatched_.end(), adapter.unknown.begin(), adapter.unknown.end());
      report_.skipped.insert(report_.skipped.end(), adapter.ignored.begin(), adapter.ignored.end());
      report_.notes.add_all(adapter.notes);
      if (alteration_.empty()) alteration_ = adapter.alteration;
      namer_.settle(adapter.patches, unmatched_);
      if (i < strengths.size()) {
        located(path_label(strengths[i].weights.origin.path),
                [&] { weigh(adapter.patches, strengths[i]); });
      }
      for (Patch& patch : adapter.patches) by_owner[patch.owner].push_back(std::move(patch));
    }
    const bool prefers_own_keys = adapters.size() == 1 && options.dialect.empty() && !options.base;
    for (auto& [owner, patches] : by_owner) {
      Renaming renaming =
          renamed_for(dialect_, namer_, summed_by_tensor(std::move(patches)), prefers_own_keys);
      std::ranges::move(renaming.patches, std::back_inserter(patches_));
      std::ranges::move(renaming.obstacles, std::back_inserter(name_obstacles_));
      styles_[owner] = std::move(renaming.style);
    }
    losses_.resize(patches_.size());
  }

  /// `reduce` changes a patch in place, and returns what that cost.
  template <typename Reduce>
  void reduce_ranks(std::uint64_t passes, const Reduce& reduce) {
    const auto bytes_of = [&](const Patch& patch) {
      const Shape shape = shape_of(patch.change);
      return shape.empty() ? 0 : shape.front() * columns_of(shape) * sizeof(float) * passes;
    };
    std::uint64_t bytes = 0;
    for (const Patch& patch : patches_) bytes += bytes_of(patch);
    const auto work = [&](std::size_t i, Worker& worker) {
      losses_[i] = located("module " + quote(patches_[i].label),
                           [&] { return reduce(patches_[i], worker); });
    };
    io::run({"decomposing", patches_.size(), bytes, work}, context_);
  }

  void count_as_lost(double squared) { total_ += {squared, squared}; }

  /// If `is_lossy`, what the dialect cannot hold counts as error, and is no reason to refuse.
  LoraReport write(const Model& source, bool is_lossy) {
    const std::vector<std::string_view> obstacles = adapt(patches_, dialect_);
    PatchesByOwner held;
    for (std::size_t i = 0; i < patches_.size(); ++i) {
      const Patch& patch = patches_[i];
      const bool has_no_name = !name_obstacles_[i].empty();
      const std::string obstacle(has_no_name ? name_obstacles_[i] : obstacles[i]);
      if (!obstacle.empty()) {
        (is_lossy && !has_no_name ? report_.skipped : unmatched_)
            .push_back({patch.label, obstacle});
        count_as_lost(losses_[i].squared_signal);
        continue;
      }
      total_ += losses_[i];
      report_.modules.push_back(report_on(patch, losses_[i]));
      held[patch.owner].push_back(patch);
    }
    if (held.empty() || (!unmatched_.empty() && !options_.allow_unmatched)) {
      fail<UsageError>("{} cannot be written as {}:{}{}", counted(unmatched_.size(), "module"),
                       dialect_.name,
                       reasons_text(unmatched_.empty() ? report_.skipped : unmatched_),
                       held.empty() ? "" : "\n--allow-unmatched leaves them out");
    }
    report_.skipped.insert(report_.skipped.end(), unmatched_.begin(), unmatched_.end());
    report_.relative_error = total_.relative_error();
    if (const Family* family = namer_.main_family()) report_.family = family->name;
    Model model = dialect_.has_lycoris ? write_lycoris(held, dialect_, namer_, styles_)
                                       : write_peft(held, dialect_, namer_, peft_config_);
    carry_over(source, model);
    if (!options_.target.empty()) require_loaded(model);
    model.origin.path = source.origin.path;
    write_lora_file(model, output_, options_, report_, context_);
    return std::move(report_);
  }

 private:
  /// Call this after the patches are settled, since only then are all their owners known.
  static void weigh(std::vector<Patch>& patches, const Lora& lora) {
    for (Patch& patch : patches) {
      const double strength = strength_of(lora, patch, patch.owner);
      if (strength != 1 && strength != 0 && !patch.is_sum()) {
        fail<UnsupportedError>(
            "module {} depends on the base, and so does any strength but 1; merge it into the "
            "base, and take the result out with lora extract",
            quote(patch.label));
      }
      patch.scale *= strength;
    }
    std::erase_if(patches, [](const Patch& patch) { return patch.scale == 0; });
  }

  void require_loaded(const Model& model) const {
    const Container container = output_.path.has_filename() ? Container::file : Container::folder;
    const Uptake uptake =
        uptake_by(find_target(options_.target), model, container, context_, &namer_);
    if (uptake.obstacles.empty()) return;
    fail<UsageError>("only {} of its {} would load as {}:\n  {}", uptake.loaded_modules,
                     counted(uptake.modules, "module"), dialect_.name,
                     fmt::join(uptake.obstacles, "\n  "));
  }

  /// Copies the trainer's metadata, except what the rewrite makes false, and bundled embeddings.
  void carry_over(const Model& source, Model& model) {
    Metadata kept = source.metadata;
    for (const std::string& key : data_hash_keys(kept)) kept.erase(key);
    restate(kept, alteration_);
    if (total_.squared_signal > 0) {
      for (const char* key : {"ss_network_dim", "ss_network_alpha"}) kept.erase(key);
    }
    model.metadata.merge(kept);
    if (!dialect_.has_lycoris) return;
    constexpr std::string_view bundled = "bundle_emb.";
    for (const NamedTensor& entry : source.tensors()) {
      if (entry.name.starts_with(bundled)) model.add(entry);
    }
    std::erase_if(report_.skipped, [&](const Skipped& each) {
      return each.module.starts_with(bundled) && model.find(each.module) != nullptr;
    });
  }

  LoraOutput output_;
  const Dialect& dialect_;
  Namer namer_;
  const LoraOptions& options_;
  const Context& context_;
  Json peft_config_;
  std::string alteration_;
  std::vector<Patch> patches_;
  /// For each patch, why the dialect's program would not find it, or nothing.
  std::vector<std::string> name_obstacles_;
  std::map<Owner, KeyStyle> styles_;
  std::vector<Loss> losses_;
  Loss total_;
  std::vector<Skipped> unmatched_;
  LoraReport report_;
};

Adapter adapter_in(const Model& lora, const LoraOptions& options, const Context& context) {
  return rewritable_adapter(
      {.weights = lora, .alpha = options.alpha, .altered_base = options.altered_base}, context);
}

Rewrite rewrite_of(Adapter adapter, const Model& lora, const fs::path& output,
                   std::string_view label, const LoraOptions& options, const Context& context) {
  LoraOutput where = lora_output(lora.origin, adapter.dialect, output, options.dialect, label);
  return {{std::move(adapter)},
          std::move(where),
          options.base ? &*options.base : nullptr,
          options,
          context};
}

LoraReport convert_embedding(Embedding embedding, const Model& source, const fs::path& output,
                             const LoraOptions& options, const Context& context) {
  if (!options.word.empty()) embedding.token = options.word;
  if (!options.component.empty() && embedding.vectors.size() > 1) {
    if (options.component != "text_encoder" && options.component != "text_encoder_2") {
      fail_choice(options.component, {"text_encoder", "text_encoder_2"},
                  "an embedding has no component {}; it has text_encoder and text_encoder_2",
                  quote(options.component));
    }
    embedding.vectors = {options.component == "text_encoder" ? embedding.vectors.front()
                                                             : embedding.vectors.back()};
  }
  const LoraOutput where =
      embedding_output(source.origin, embedding.dialect, output, options.dialect);
  LoraReport report{.modules = {{embedding.token, "textual inversion"}}};
  Model model = write_embedding(embedding, where.dialect);
  model.origin.path = source.origin.path;
  write_lora_file(model, where, options, report, context);
  return report;
}

/// Writes the adapter's own tensors again, in another type or format.
LoraReport copy_adapter(const Adapter& adapter, const Model& lora, const fs::path& output,
                        const LoraOptions& options, const Context& context) {
  LoraReport report{.family = describe_lora(lora, context).value_or(LoraDescription()).family};
  for (const Patch& patch : adapter.patches) report.modules.push_back(report_on(patch));
  write_lora_file(lora, {output, adapter.dialect}, options, report, context);
  return report;
}

}  // namespace

LoraReport convert_lora(const Model& lora, const fs::path& output, const LoraOptions& options,
                        const Context& context) {
  return run_lora_job(options, context, [&](const LoraOptions& settled) {
    if (const auto embedding = read_embedding(lora); embedding && !looks_like_adapter(lora)) {
      return convert_embedding(*embedding, lora, output, settled, context);
    }
    Adapter adapter = adapter_in(lora, settled, context);
    if (keeps_its_keys(lora, adapter.dialect, output, settled)) {
      return copy_adapter(adapter, lora, output, settled, context);
    }
    return rewrite_of(std::move(adapter), lora, output, "", settled, context).write(lora, false);
  });
}

LoraReport combine_loras(std::span<const Lora> loras, const fs::path& output,
                         const LoraOptions& options, const Context& context) {
  if (loras.empty()) fail<UsageError>("there is no LoRA to combine");
  return run_lora_job(options, context, [&](const LoraOptions& settled) {
    std::vector<Adapter> adapters;
    for (const Lora& lora : loras) adapters.push_back(rewritable_adapter(lora, context));
    LoraOutput where = lora_output(loras.front().weights.origin, adapters.front().dialect, output,
                                   settled.dialect, "combined");
    Model source;
    source.origin.path = loras.front().weights.origin.path;
    return Rewrite(std::move(adapters), std::move(where), settled.base ? &*settled.base : nullptr,
                   settled, context, loras)
        .write(source, false);
  });
}

LoraReport resize_lora(const Model& lora, const fs::path& output, const RankLimit& limit,
                       const LoraOptions& options, const Context& context) {
  check(limit);
  if (!limit.rank && !limit.energy) fail<UsageError>("give a --rank, an --energy or both");
  return run_lora_job(options, context, [&](const LoraOptions& settled) {
    const auto is_factor = [](const NamedTensor& entry) { return entry.tensor.shape().size() > 1; };
    const auto factor = std::ranges::find_if(lora.tensors(), is_factor);
    const DType dtype = settled.type.empty() && factor != lora.tensors().end()
                            ? factor->tensor.dtype()
                            : DType::F32;
    Rewrite rewrite =
        rewrite_of(adapter_in(lora, settled, context), lora, output, "resized", settled, context);
    rewrite.reduce_ranks(1, [&](Patch& patch, Worker& worker) {
      if (!is_factored(patch.change)) return Loss();
      if (lacks_axes(patch)) {
        fail<UsageError>("the size of its kernel is not in the file; pass --base MODEL");
      }
      const Approximation best = truncated(as_product(patch.change), limit);
      const Shape shape = shape_of(patch.change);
      worker.advance(shape.front() * columns_of(shape) * sizeof(float));
      patch.change = in_type_of(best.product, dtype);
      return Loss{best.squared_signal * patch.scale * patch.scale,
                  best.squared_error * patch.scale * patch.scale};
    });
    return rewrite.write(lora, false);
  });
}

LoraReport extract_lora(const Model& base, const Model& tuned, const fs::path& output,
                        const RankLimit& limit, const LoraOptions& options,
                        const Context& context) {
  constexpr std::uint64_t usual_rank = 32;
  constexpr std::uint64_t most_for_energy = 256;
  check(limit);
  return run_lora_job(options, context, [&](const LoraOptions& settled) {
    io::spare(base.origin.files);
    io::spare(tuned.origin.files);
    const RankLimit capped{limit.rank.value_or(limit.energy ? most_for_energy : usual_rank),
                           limit.energy};
    LoraOutput where = lora_output(tuned.origin, "kohya", output, settled.dialect, "lora");
    Difference difference = difference_of(base, tuned, context);
    const auto largest = std::ranges::max_element(
        tuned.tensors(), {}, [](const NamedTensor& entry) { return entry.tensor.elements(); });
    const DType dtype = settled.type.empty() ? largest->tensor.dtype() : DType::F32;
    Rewrite rewrite({std::move(difference.adapter)}, std::move(where), &base, settled, context);
    rewrite.count_as_lost(difference.squared_loss);
    rewrite.reduce_ranks(passes_to_approximate, [&](Patch& patch, Worker& worker) {
      const Tensor values = std::get<Dense>(patch.change).values;
      if (!patch.is_layer || values.shape().size() < 2) {
        return Loss{squared_norm(values, worker.workspace)};
      }
      const Approximation best = approximated(values, capped, worker);
      patch.change = in_type_of(best.product, dtype);
      if (patch.is_turned) patch.change = turned(patch.change);
      return Loss{best.squared_signal, best.squared_error};
    });
    return rewrite.write(Model(), true);
  });
}

}  // namespace weightcast
