#include "adapters/write/readers.h"

#include <algorithm>
#include <map>
#include <set>

#include "adapters/keys.h"
#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::adapters {
namespace {

/// A prefix under which a program finds a family's modules in one of their namings.
struct KeyForm {
  Side side;
  std::string prefix;
  /// The modules that the program does not find in this form.
  std::optional<Pattern> exceptions{};
};

/// Stands in the place of a prefix for DiffSynth's keys, which have none but name the adapter.
constexpr std::string_view diffsynth_form = "diffsynth";

struct AdapterReader {
  std::string_view target;
  /// The best one first.
  std::vector<std::string_view> dialects;
  std::vector<Piece> ignored_pieces{};
  /// Whether the program loads PEFT's folders, and takes a scale from a config.
  bool has_peft = false;
  bool reads_embeddings = true;
  /// The forms that hold for every family. A family's file gives the others.
  std::vector<KeyForm> general_forms{};
  /// The adapters whose keys the program translates by a special rule.
  Signs special_cases{};
  /// The modules that the program finds by a special rule.
  std::optional<Pattern> special_modules{};
};

std::vector<AdapterReader> make_adapter_readers() {
  using enum Piece;
  const std::vector<Piece> only_peft{peft_magnitude, bare_magnitude, embedding_down, up_bias,
                                     new_weight,     new_bias,       new_parameter};
  const Names flux_control{"img_in.lora_A.weight", "single_blocks.0.norm.key_norm.scale"};
  return {
      {.target = "comfyui",
       .dialects = {"comfyui", "kohya"},
       .ignored_pieces = only_peft,
       .special_cases = {flux_control, {"lora_unet__blocks_0_cross_attn_k.lora_down.weight"}},
       .special_modules = Pattern(R"(^diffusion_model\.single_blocks\.\d+\.linear1_qkv$)")},
      {.target = "forge", .dialects = {"kohya", "comfyui"}, .ignored_pieces = only_peft},
      {.target = "sdcpp",
       .dialects = {"kohya", "comfyui"},
       .ignored_pieces = only_peft + std::vector{lycoris_magnitude, set_weight}},
      {.target = "diffusers",
       .dialects = {"diffusers"},
       .ignored_pieces = {hada_1a, lokr_1, lokr_1a, mid, lycoris_magnitude, bare_magnitude, diff,
                          set_weight},
       .has_peft = true,
       .general_forms = {{Side::huggingface, "transformer."}}},
      {.target = "transformers", .dialects = {"peft"}, .has_peft = true, .reads_embeddings = false},
  };
}

/// Null if the program reads no adapters.
const AdapterReader* reader_of(const Target& target) {
  static const std::vector<AdapterReader> readers = make_adapter_readers();
  const auto found = std::ranges::find(readers, target.name, &AdapterReader::target);
  return found == readers.end() ? nullptr : &*found;
}

/// A user's family that names no programs has the forms of the built-in one that it replaces.
std::vector<KeyForm> key_forms(const AdapterReader& reader, const Family& family) {
  std::vector<KeyForm> forms = reader.general_forms;
  const Family* source = family.programs.empty() ? find_family(family.name, {}) : &family;
  if (source == nullptr) return forms;
  const Program& program = source->program(reader.target);
  for (const auto& [naming, prefixes] : program.lora) {
    for (const std::string& prefix : prefixes) {
      forms.push_back({side_of(naming), prefix});
      if (!program.lora_misses.contains(prefix)) continue;
      forms.back().exceptions = Pattern::any_glob(program.lora_misses.at(prefix));
    }
  }
  return forms;
}

/// Tells in which namings the family has a module, and whether a program finds it.
class ModuleNamings {
 public:
  ModuleNamings(const Family& family, const Namer& namer, const AdapterReader& reader)
      : family_(family),
        namer_(namer),
        forms_(key_forms(reader, family)),
        alike_(Pattern::any_glob(family.adapters.alike)),
        unloaded_(Pattern::any_glob(family.adapters.unloaded)) {}

  bool has(const Patch& patch, Side side) const {
    const std::string module = flattened(patch.module);
    if (alike_.found_in(module)) return true;
    // A layer may have one name in both namings, and so be in the one that it was not read in.
    const bool is_in_table = namer_.has_row(patch, side);
    if (side == Side::native) {
      return (is_in_table || patch.side == side) && !unloaded_.found_in(module);
    }
    // Without a table, the family was told by signs in diffusers' names.
    return patch.side ? is_in_table : !family_.adapters.comfyui_prefix.empty();
  }

  bool is_found(const Patch& patch, const Model& adapter) const {
    const std::string start = patch.module.substr(0, patch.module.find('.'));
    return std::ranges::any_of(forms_, [&](const KeyForm& form) {
      const bool fits = form.prefix == diffsynth_form
                            ? patch.label.starts_with(start) &&
                                  adapter.find(patch.label + ".lora_A.default.weight") != nullptr
                            : patch.label.starts_with(form.prefix + start);
      return fits && has(patch, form.side) &&
             !(form.exceptions && form.exceptions->found_in(patch.module));
    });
  }

 private:
  const Family& family_;
  const Namer& namer_;
  std::vector<KeyForm> forms_;
  Pattern alike_;
  Pattern unloaded_;
};

/// Each thing that a program gets wrong, with the modules that it affects.
using Misreadings = std::map<std::string_view, std::set<std::string>>;

constexpr std::string_view in_no_table =
    "is not known to find these modules, as they are in no table of weightcast's";

Misreadings misreadings(const AdapterReader& reader, const Model& model, Adapter adapter,
                        const Namer* writer, const Context& context) {
  Misreadings faults;
  Namer namer({&adapter, 1}, nullptr, context, writer);
  namer.settle(adapter.patches, adapter.unknown);
  for (const Skipped& skipped : adapter.unknown) faults[in_no_table].insert(skipped.module);
  std::map<Owner, ModuleNamings> namings;
  for (const Patch& patch : adapter.patches) {
    const Family* family = namer.family(patch.owner);
    const ModuleNamings* known =
        family != nullptr ? &namings.try_emplace(patch.owner, *family, namer, reader).first->second
                          : nullptr;
    const bool is_special = reader.special_modules && reader.special_modules->found_in(patch.label);
    if (known == nullptr ||
        !(known->has(patch, Side::native) || known->has(patch, Side::huggingface))) {
      faults[in_no_table].insert(patch.label);
    } else if (!known->is_found(patch, model) && !is_special) {
      faults["does not look for modules under these names"].insert(patch.label);
    } else if (!reader.has_peft && patch.scale != 1 &&
               model.find(patch.label + std::string(suffix_of(Piece::alpha))) == nullptr) {
      faults["reads no scale from a config or a header"].insert(patch.label);
    }
  }
  for (const NamedTensor& entry : model.tensors()) {
    const std::optional<Key> key = parse_key(entry.name);
    if (key && !reader.has_peft && interleaved_head_size(entry.name)) {
      faults["would take interleaved q, k and v for stacked ones"].emplace(key->stem);
    }
    if (key && std::ranges::count(reader.ignored_pieces, key->piece) > 0) {
      faults["does not apply every kind of tensor that these modules have"].emplace(key->stem);
    }
  }
  return faults;
}

}  // namespace

Uptake uptake_by(const Target& target, const Model& adapter, Container container,
                 const Context& context, const Namer* writer) {
  const AdapterReader* reader = reader_of(target);
  const bool is_embedding = !looks_like_adapter(adapter);
  if (reader == nullptr || (is_embedding && !reader->reads_embeddings)) {
    return {{fmt::format("{} does not read adapters in this form", target.title)}};
  }
  if (is_embedding) return {};
  const Adapter read = read_adapter(adapter);
  std::set<std::string> modules;
  for (const Patch& patch : read.patches) modules.insert(patch.label);
  Uptake uptake{.modules = modules.size(), .loaded_modules = modules.size()};
  const bool is_peft_folder =
      container == Container::folder && read.dialect == "peft" && read.peft_config.is_object();
  if ((is_peft_folder && reader->has_peft) || prefix_showing(adapter, reader->special_cases)) {
    return uptake;
  }
  Misreadings faults = misreadings(*reader, adapter, read, writer, context);
  // A base has shown that the program has those modules.
  if (writer != nullptr && writer->has_base()) faults.erase(in_no_table);
  for (const auto& [fault, names] : faults) {
    uptake.obstacles.push_back(fmt::format("{} {}: {}", target.title, fault,
                                           quote_some(std::vector(names.begin(), names.end()))));
    for (const std::string& name : names) uptake.loaded_modules -= modules.erase(name);
  }
  if (!faults.empty() && writer == nullptr) {
    uptake.obstacles.back() += faults.size() == faults.count(in_no_table)
                                   ? "; describe its family with --family FILE, or leave out --for"
                                   : fmt::format("; try lora convert --for {}", target.name);
  }
  return uptake;
}

std::span<const std::string_view> dialects_of(const Target& target) {
  const AdapterReader* reader = reader_of(target);
  if (reader == nullptr) fail<UsageError>("weightcast writes no adapter for {}", target.title);
  return reader->dialects;
}

}  // namespace weightcast::adapters
