#include "adapters/usable.h"

#include "adapters/factors.h"
#include "adapters/header_scales.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/system.h"

namespace weightcast::adapters {
namespace {

void require_finite_tensors(const Model& model, const Context& context) {
  std::vector<const NamedTensor*> entries;
  std::uint64_t bytes = 0;
  for (const NamedTensor& entry : model.tensors()) {
    const Kind kind = info(entry.tensor.dtype()).kind;
    // Alphas are judged where they are used.
    if ((kind != Kind::floating && kind != Kind::quantized) || entry.name.ends_with(".alpha")) {
      continue;
    }
    entries.push_back(&entry);
    bytes += entry.tensor.bytes();
  }
  const auto check = [&](std::size_t i, Worker& worker) {
    located(tensor_label(entries[i]->name),
            [&] { require_finite(entries[i]->tensor, worker.workspace); });
    worker.advance(entries[i]->tensor.bytes());
  };
  io::run({"checking", entries.size(), bytes, check}, context);
}

}  // namespace

void require_stated(const Adapter& adapter, bool is_altered_base) {
  if (!adapter.doubt.empty()) {
    fail<UsageError>(
        "its scale is not known, as {}; pass the alpha of its training as --lora-alpha",
        adapter.doubt);
  }
  if (!adapter.alteration.empty() && !is_altered_base) {
    fail<UsageError>(
        "it was started with {}, which is not known to leave the base as it is, so it fits only "
        "the base that its training left; if you have that one, pass --altered-base. For the "
        "original base, have PEFT save it with path_initial_model_for_weight_conversion",
        quote(adapter.alteration));
  }
}

Adapter usable_adapter(const Lora& lora, const Context& context) {
  Adapter adapter = read_adapter(lora.weights, lora.alpha);
  located(path_label(lora.weights.origin.path), [&] {
    require_stated(adapter, lora.altered_base);
    require_finite_tensors(lora.weights, context);
  });
  return adapter;
}

Adapter rewritable_adapter(const Lora& lora, const Context& context) {
  Adapter adapter = usable_adapter(lora, context);
  for (const Patch& patch : adapter.patches) {
    if (!patch.rows.empty() || patch.module.ends_with(".base_layer.in_proj")) {
      fail<UnsupportedError>("{}: module {} can only be merged, with convert --lora",
                             path_label(lora.weights.origin.path), quote(patch.label));
    }
  }
  // This field names the unaltered base, into which PEFT would wrongly load the result.
  if (!adapter.alteration.empty() && adapter.peft_config.is_object()) {
    adapter.peft_config.erase("base_model_name_or_path");
  }
  return adapter;
}

void restate(Metadata& metadata, const std::string& alteration) {
  forget_scales(metadata);
  if (!alteration.empty()) metadata[std::string(alteration_key)] = alteration;
}

}  // namespace weightcast::adapters
