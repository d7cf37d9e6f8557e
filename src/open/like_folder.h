#pragma once

// Reads the folder that --like names, which lends its configs and tokenizers to a conversion.

#include <filesystem>

#include "families/side_files.h"
#include "weightcast/context.h"
#include "weightcast/hub_options.h"

namespace weightcast {

/// The configs, tokenizers and schedulers of a model's or a pipeline's folder, on disk or on the
/// Hub. The folder need not hold weights.
SideFiles read_like_folder(const std::filesystem::path& like, const Context& context);

/// Keeps the current job from replacing any file of the model in `like`, though the job reads only
/// some of them. A folder that is also the main input may be replaced.
void spare_like_folder(const std::filesystem::path& like, const std::filesystem::path& main_input);

/// `like` itself or, if it is a Hub address, the cache folder to which its side files are
/// downloaded.
std::filesystem::path fetch_like_folder(const std::filesystem::path& like,
                                        const HubOptions& options, const Context& context);

}  // namespace weightcast
