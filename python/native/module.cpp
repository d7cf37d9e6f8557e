// The entry point of the extension module `weightcast._core`.

#include "bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace weightcast::python;
  module.attr("version") = weightcast::version();
  bind_run(module);
  bind_tensors(module);
  bind_models(module);
  bind_mapping(module);
  bind_verbs(module);
  bind_graphs(module);
}
