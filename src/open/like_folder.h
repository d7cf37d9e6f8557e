#pragma once

#include <filesystem>

#include "families/side_files.h"
#include "weightcast/context.h"
#include "weightcast/hub_options.h"

namespace weightcast {

/// The configs, tokenizers and schedulers of a model's or a pipeline's folder, here or on the Hub.
/// It need hold no weights.
SideFiles read_like_folder(const std::filesystem::path& like, const Context& context);

/// Keeps the ambient job from replacing that model, of which it reads only some files. A folder
/// that is the main input too may be replaced.
void spare_like_folder(const std::filesystem::path& like, const std::filesystem::path& main_input);

/// `like` itself or, if it is an address, the folder in the cache that now has its side files.
std::filesystem::path fetch_like_folder(const std::filesystem::path& like,
                                        const HubOptions& options, const Context& context);

}  // namespace weightcast
