#include "cli/reading.h"

#include "cli/hub_options.h"
#include "commands/choices.h"
#include "core/text/text.h"

namespace weightcast::cli {

void describe_paddle_layout(Parser& parser, OpenOptions& options) {
  parser.flag("--paddle-layout", "The input has Paddle's layout but does not say so",
              options.paddle_layout);
}

void describe_prediction(Parser& parser, OpenOptions& options) {
  parser.option("--prediction KIND", "What the denoiser predicts, if its files do not say",
                {"epsilon", "v"}, options.prediction);
}

void describe_reading(Parser& parser, OpenOptions& options) {
  parser.group("Reading");
  parser.flag("--raw", "Take tensors as stored: nothing unwrapped, grouped, turned or left out",
              options.raw);
  parser.option("--root PATH", "Take the tensors under this dotted path",
                [&options](const std::string& root) { options.root = root; });
  parser.flag("--ema", "Take the moving average of the weights", options.ema);
  parser.option("--component NAME", "Take one model of a pipeline or checkpoint, such as vae",
                choices::components(), options.component);
  parser.option("--variant NAME", "Prefer files with this label, such as fp16", options.variant);
  describe_prediction(parser, options);
  describe_paddle_layout(parser, options);
  parser.repeated("--linear GLOB", "To or from Paddle, transpose these matrices",
                  options.overrides.linear);
  parser.repeated("--not-linear GLOB", "To or from Paddle, leave these as they are",
                  options.overrides.not_linear);
  describe_downloading(parser, options.hub);
  parser.flag("--no-cache", "Stream weights from the Hub, and store none of them",
              options.no_cache);
}

std::string name_for_the_record(const std::string& path) {
  const std::filesystem::path normal = path_from_text(path).lexically_normal();
  return path_text((normal.has_filename() ? normal : normal.parent_path()).filename());
}

}  // namespace weightcast::cli
