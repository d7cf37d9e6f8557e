#pragma once

// The options for the Hub, its cache and model cards, which several commands share.

#include <string>
#include <vector>

#include "cli/parser.h"
#include "weightcast/hub.h"

namespace weightcast::cli {

/// Declares --revision and --token.
void describe_hub(Parser& parser, HubOptions& options);

/// Declares the options of `describe_hub`, and those of the cache.
void describe_downloading(Parser& parser, HubOptions& options);

void describe_card(Parser& parser, CardOptions& options);

/// "3 files, 1.2 GiB", counting only the files whose `transferred` has the given value.
std::string tally_text(const std::vector<HubFile>& files, bool transferred);

}  // namespace weightcast::cli
