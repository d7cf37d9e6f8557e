#pragma once

#include <string>
#include <vector>

#include "cli/parser.h"
#include "weightcast/hub.h"

namespace weightcast::cli {

/// --revision and --token.
void describe_hub(Parser& parser, HubOptions& options);

/// Those, and the options of the cache.
void describe_downloading(Parser& parser, HubOptions& options);

void describe_card(Parser& parser, CardOptions& options);

/// "3 files, 1.2 GiB", of those that were transferred or of the others.
std::string tally_text(const std::vector<HubFile>& files, bool transferred);

}  // namespace weightcast::cli
