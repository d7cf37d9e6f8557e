#pragma once

// Opening a model in any format, from disk or from the Hub.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/hub_options.h"
#include "weightcast/model.h"

namespace weightcast {

/// Paddle stores the weights of Linear layers transposed, and often nothing says which those are.
/// These globs, on PyTorch-style names, overrule the guesses.
struct LinearOverrides {
  std::vector<std::string> linear{};
  std::vector<std::string> not_linear{};
};

struct OpenOptions {
  /// List every tensor as it is stored: nothing unwrapped, grouped, transposed or left out, and a
  /// shard by itself.
  bool raw = false;
  /// Take the tensors under this dotted path, and drop it from their names; "" takes them all.
  std::optional<std::string> root{};
  /// Take the exponential moving average of the weights in place of the weights.
  bool ema = false;
  /// One component of a pipeline folder.
  std::string component{};
  /// The label in the names of the weight files to prefer in a folder, such as "fp16".
  std::string variant{};
  /// The file has Paddle's layout although it does not say so.
  bool paddle_layout = false;
  LinearOverrides overrides{};
  HubOptions hub{};
  /// Stream the weights of a model on the Hub, and store nothing.
  bool no_cache = false;
  /// What the denoiser predicts, "epsilon" or "v", where its files do not say so or are wrong.
  std::string prediction{};
  /// The order of the rows in MiniMax H3's fused projections: "stacked" or "interleaved".
  std::string qkv{};
};

/// Opens a file, a model or pipeline folder, a shard or a shard index. The format is recognised by
/// content, only headers are read, and nothing in the file is ever executed.
///
/// The path may be an address on the Hub, as in hub.h. A file there is downloaded when the first of
/// its tensors is read.
Model open(const std::filesystem::path& path, const OpenOptions& options = {},
           const Context& context = {});

}  // namespace weightcast
