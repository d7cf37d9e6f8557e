#include "cli/reading.h"

#include "cli/hub_options.h"

namespace weightcast::cli {

void describe_reading(Parser& parser, OpenOptions& options) {
  parser.group("Reading");
  parser.flag("--raw", "Take tensors as stored: nothing unwrapped, grouped, turned or left out",
              options.raw);
  parser.option("--root PATH", "Take the tensors under this dotted path",
                [&options](const std::string& root) { options.root = root; });
  parser.flag("--ema", "Take the moving average of the weights", options.ema);
  parser.option("--component NAME", "Take one component of a pipeline or of a full checkpoint",
                options.component);
  parser.option("--variant NAME", "Prefer files with this label, such as fp16", options.variant);
  parser.flag("--paddle-layout", "The input has Paddle's layout but does not say so",
              options.paddle_layout);
  parser.repeated("--linear GLOB", "To or from Paddle, transpose these matrices",
                  options.overrides.linear);
  parser.repeated("--not-linear GLOB", "To or from Paddle, leave these as they are",
                  options.overrides.not_linear);
  describe_downloading(parser, options.hub);
  parser.flag("--no-cache", "Stream weights from the Hub, and store none of them",
              options.no_cache);
}

}  // namespace weightcast::cli
