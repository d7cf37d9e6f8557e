#include "convert/verdict.h"

#include "adapters/write/readers.h"
#include "weightcast/lora.h"

namespace weightcast {

Verdict judge_for(const Target& target, const Model& model, const Storage& storage,
                  const Context& context) {
  if (const std::optional<LoraDescription> lora = describe_lora(model, context)) {
    if (!lora->problem.empty()) return {{lora->problem}};
    const adapters::Uptake uptake =
        adapters::uptake_by(target, model, storage.container(), context);
    return {.obstacles = uptake.obstacles,
            .modules = uptake.modules,
            .loaded_modules = uptake.loaded_modules};
  }
  const Recognition recognition(model, context);
  Verdict verdict{obstacles(target, recognition, storage)};
  if (verdict.obstacles.empty()) verdict.cautions = cautions(target, recognition, storage);
  return verdict;
}

}  // namespace weightcast
