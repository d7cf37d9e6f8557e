#include "adapters/write/readers.h"

#include <algorithm>
#include <map>

#include "adapters/keys.h"
#include "adapters/naming.h"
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

struct AdapterReader {
  std::string_view target;
  /// The dialect that comes nearest.
  std::string_view dialect;
  std::vector<Piece> ignored_pieces{};
  /// Whether the program loads PEFT's folders, and takes a scale from a config.
  bool has_peft = false;
  bool reads_embeddings = true;
  /// The forms that hold for every family. A family's file gives the others.
  std::vector<KeyForm> general_forms{};
  /// The adapters whose keys the program translates by a special rule.
  Signs special_cases{};
};

std::vector<AdapterReader> make_adapter_readers() {
  using enum Piece;
  const std::vector<Piece> only_peft{peft_magnitude, embedding_down, up_bias,
                                     new_weight,     new_bias,       new_parameter};
  const Names flux_control{"img_in.lora_A.weight", "single_blocks.0.norm.key_norm.scale"};
  return {
      {.target = "comfyui",
       .dialect = "comfyui",
       .ignored_pieces = only_peft,
       .special_cases = {flux_control, {"lora_unet__blocks_0_cross_attn_k.lora_down.weight"}}},
      {.target = "forge", .dialect = "kohya", .ignored_pieces = only_peft},
      {.target = "sdcpp",
       .dialect = "kohya",
       .ignored_pieces = only_peft + std::vector{lycoris_magnitude, set_weight}},
      {.target = "diffusers",
       .dialect = "diffusers",
       .ignored_pieces = {hada_1a, lokr_1, lokr_1a, mid, lycoris_magnitude, diff, set_weight},
       .has_peft = true,
       .general_forms = {{Side::huggingface, "transformer."}}},
      {.target = "transformers", .dialect = "peft", .has_peft = true, .reads_embeddings = false},
  };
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
    if (side == Side::native) return patch.side == side && !unloaded_.found_in(module);
    // Without a table, the family was told by signs in diffusers' names.
    return patch.side ? patch.side == side && namer_.has_row(patch, side)
                      : !family_.adapters.comfyui_prefix.empty();
  }

  bool is_found(const Patch& patch) const {
    const std::string start = patch.module.substr(0, patch.module.find('.'));
    return std::ranges::any_of(forms_, [&](const KeyForm& form) {
      return patch.label.starts_with(form.prefix + start) && has(patch, form.side) &&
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

/// Maps each thing that the program gets wrong to the modules or tensors that it affects.
std::map<std::string_view, std::vector<std::string>> misreadings(const AdapterReader& reader,
                                                                 const Model& model,
                                                                 Adapter adapter,
                                                                 const Context& context) {
  std::map<std::string_view, std::vector<std::string>> faults;
  Namer namer({&adapter, 1}, nullptr, context);
  namer.settle(adapter.patches, adapter.unknown);
  constexpr std::string_view unknown =
      "is not known to find these modules, as they are in no table of weightcast's";
  for (const Skipped& skipped : adapter.unknown) faults[unknown].push_back(skipped.module);
  std::map<Owner, ModuleNamings> namings;
  for (const Patch& patch : adapter.patches) {
    const Family* family = namer.family(patch.owner);
    const ModuleNamings* known =
        family != nullptr ? &namings.try_emplace(patch.owner, *family, namer, reader).first->second
                          : nullptr;
    if (known == nullptr ||
        !(known->has(patch, Side::native) || known->has(patch, Side::huggingface))) {
      faults[unknown].push_back(patch.label);
    } else if (!known->is_found(patch)) {
      faults["does not look for modules under these names"].push_back(patch.label);
    } else if (!reader.has_peft && patch.scale != 1 &&
               model.find(patch.label + std::string(suffix_of(Piece::alpha))) == nullptr) {
      faults["reads no scale from a config or a header"].push_back(patch.label);
    }
  }
  for (const NamedTensor& entry : model.tensors()) {
    const std::optional<Key> key = parse_key(entry.name);
    if (key && std::ranges::count(reader.ignored_pieces, key->piece) > 0) {
      faults["does not apply tensors of this kind"].push_back(entry.name);
    }
  }
  return faults;
}

}  // namespace

std::vector<std::string> obstacles_to_applying(const Target& target, const Model& adapter,
                                               Container container, const Context& context) {
  static const std::vector<AdapterReader> readers = make_adapter_readers();
  const auto reader = std::ranges::find(readers, target.name, &AdapterReader::target);
  const bool is_embedding = !looks_like_adapter(adapter);
  if (reader == readers.end() || (is_embedding && !reader->reads_embeddings)) {
    return {fmt::format("{} does not read adapters in this form", target.title)};
  }
  if (is_embedding || prefix_showing(adapter, reader->special_cases)) return {};
  Adapter read = read_adapter(adapter);
  if (container == Container::folder && reader->has_peft && read.dialect == "peft" &&
      read.peft_config.is_object()) {
    return {};
  }
  const bool is_in_its_dialect = read.dialect == reader->dialect;
  std::vector<std::string> findings;
  for (const auto& [fault, names] : misreadings(*reader, adapter, std::move(read), context)) {
    findings.push_back(fmt::format("{} {}: {}", target.title, fault, quote_some(names)));
  }
  if (!findings.empty()) {
    findings.back() += is_in_its_dialect
                           ? "; describe its family with --family FILE, or leave out --for"
                           : fmt::format("; try lora convert --dialect {}", reader->dialect);
  }
  return findings;
}

}  // namespace weightcast::adapters
