#include "open/open_second.h"

#include "open/open_lora.h"
#include "weightcast/error.h"
#include "weightcast/lora.h"

namespace weightcast {

Model open_counterpart(const std::filesystem::path& path, OpenOptions options,
                       const Context& context) {
  options.paddle_layout = false;
  OpenOptions whole = options;
  whole.root.reset();
  whole.ema = false;
  whole.variant.clear();
  const OpenOptions component_alone = whole;
  whole.component.clear();
  for (const OpenOptions& narrower : {options, component_alone}) {
    try {
      return open_any(path, narrower, context);
    } catch (const UsageError&) {
      continue;  // Any error that these options did not cause is thrown by the last try.
    }
  }
  return open_any(path, whole, context);
}

}  // namespace weightcast
