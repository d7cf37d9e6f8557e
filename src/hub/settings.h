#pragma once

// The Hub's endpoint, token, cache and timeouts, from the options and the HF_* variables.

#include <filesystem>
#include <string>
#include <string_view>

#include "weightcast/hub_options.h"

namespace weightcast::hub {

inline constexpr std::string_view default_endpoint = "https://huggingface.co";

/// The most transfers that run at once.
inline constexpr unsigned most_connections = 8;

/// The options, with their gaps filled from the environment.
struct Settings {
  explicit Settings(const HubOptions& options);

  std::string endpoint;
  std::string token;
  /// Where the token came from. Messages show this, and never the token.
  std::string token_source;
  /// What messages advise where a token is needed and there is none.
  std::string how_to_log_in = "give a token with --token, HF_TOKEN or 'hf auth login'";
  std::filesystem::path cache;
  bool offline;
  bool force_download;
  bool use_symlinks;
  /// Seconds of silence after which a request is given up.
  double api_patience;
  double transfer_patience;
  /// Seconds before the first retry.
  double first_wait;
  std::string ca_file;
  std::string ca_folder;
  /// HTTP_PROXY, which libcurl by itself reads only in lower case.
  std::string http_proxy;
};

/// The Hub's URL or its mirror's, with no slash at the end.
std::string endpoint();

/// Whether a variable is set to 1, ON, YES or TRUE.
bool is_switched_on(const std::string& variable);

}  // namespace weightcast::hub
