#include "convert/verdict.h"

#include "adapters/write/readers.h"
#include "weightcast/lora.h"

namespace weightcast {

Verdict judge_for(const Target& target, const Recognition& known, const Storage& storage,
                  const Context& context) {
  const Model& model = known.model();
  if (const std::optional<LoraDescription> lora = describe_lora(model, context)) {
    if (!lora->problem.empty()) return {{lora->problem}};
    const adapters::Uptake uptake =
        adapters::uptake_by(target, model, storage.container(), context);
    return {.obstacles = uptake.obstacles,
            .modules = uptake.modules,
            .loaded_modules = uptake.loaded_modules};
  }
  Verdict verdict{obstacles(target, known, storage)};
  if (verdict.obstacles.empty()) verdict.cautions = cautions(target, known, storage);
  return verdict;
}

}  // namespace weightcast
