#include "hub/settings.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/process.h"

namespace weightcast::hub {
namespace fs = std::filesystem;
namespace {

using Names = std::initializer_list<const char*>;

/// The name of the first variable that is not empty.
std::string first_set(Names variables) {
  for (const char* name : variables) {
    if (!io::environment(name).empty()) return name;
  }
  return "";
}

std::string value_of(Names variables) { return io::environment(first_set(variables)); }

/// Replaces ~ and $NAME, which reach us unexpanded from .env files and Dockerfiles.
fs::path expanded(std::string_view text) {
  static const Pattern variable(R"(^(.*?)(\$(?:(\w+)|\{(\w+)\}))(.*)$)");
  std::string result;
  if (text == "~" || text.starts_with("~/")) {
    result = path_text(io::home_folder());
    text.remove_prefix(1);
  }
  while (const auto groups = variable.groups_in(text)) {
    const std::string value = io::environment(fmt::format("{}{}", (*groups)[2], (*groups)[3]));
    result.append((*groups)[0]).append(value.empty() ? (*groups)[1] : value);
    text = (*groups)[4];
  }
  return path_from_text(result.append(text));
}

fs::path path_from(Names variables, const fs::path& otherwise) {
  const std::string value = value_of(variables);
  return value.empty() ? otherwise : expanded(value);
}

fs::path home() {
  return path_from({"HF_HOME"},
                   path_from({"XDG_CACHE_HOME"}, io::home_folder() / ".cache") / "huggingface");
}

double seconds_from(const char* variable, double otherwise) {
  const std::string text = io::environment(variable);
  if (text.empty()) return otherwise;
  double seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || !(seconds > 0)) {
    fail<UsageError>("{} is {}, which is not a number of seconds", variable, quote(text));
  }
  return seconds;
}

/// Empty if 'hf auth login' has stored none for the profile. The file is an INI file.
std::string token_of_profile(const fs::path& file, const std::string& profile) {
  static const Pattern field(R"(^(?:[^\[\n][^\n]*\n|\n)*?hf_token[ \t]*[=:][ \t]*(\S*))");
  if (!io::state_of(file)) return "";
  const std::string text = "\n" + io::read_text(file);
  const std::string heading = fmt::format("\n[oauth-{}]", profile);
  const std::size_t start = text.find(heading);
  if (start == std::string::npos) return "";
  const auto token = field.groups_in(std::string_view(text).substr(start + heading.size()));
  return token ? std::string(token->front()) : "";
}

/// The token and its source.
std::pair<std::string, std::string> find_token(const HubOptions& options) {
  if (!options.token.empty()) return {options.token, "--token"};
  if (options.no_stored_token || is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  const fs::path file = path_from({"HF_TOKEN_PATH"}, home() / "token");
  // Any other token could be another account's, so a profile never falls back on one.
  if (const std::string profile = io::environment("HF_PROFILE"); !profile.empty()) {
    return {token_of_profile(file.parent_path() / "stored_tokens", profile),
            "HF_PROFILE " + quote(profile)};
  }
  if (const std::string name = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}); !name.empty()) {
    return {io::environment(name), name};
  }
  if (!io::state_of(file)) return {};
  return {io::read_text(file), path_label(file)};
}

}  // namespace

Settings::Settings(const HubOptions& options)
    : endpoint(hub::endpoint()),
      cache(options.cache.empty()
                ? path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home() / "hub")
                : expanded(path_text(options.cache))),
      offline(options.offline ||
              is_switched_on(first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}))),
      force_download(options.force_download),
      use_symlinks(!is_switched_on("HF_HUB_DISABLE_SYMLINKS")),
      api_patience(seconds_from("HF_HUB_ETAG_TIMEOUT", 60)),
      transfer_patience(seconds_from("HF_HUB_DOWNLOAD_TIMEOUT", 30)),
      first_wait(seconds_from("WEIGHTCAST_RETRY_WAIT", 1)),
      ca_file(value_of({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"})),
      ca_folder(value_of({"SSL_CERT_DIR"})),
      http_proxy(value_of({"http_proxy", "HTTP_PROXY"})) {
  static const Pattern one_word(R"(^\s*([!-~]*)\s*$)");
  const auto [text, source] = find_token(options);
  const auto word = one_word.groups_in(text);
  if (!word) fail<UsageError>("the token from {} has characters that no token has", source);
  token = word->front();
  token_source = source;
  if (source.starts_with("HF_PROFILE")) {
    how_to_log_in = fmt::format("store a token for {} with 'hf auth login'", source);
  }
  if (offline && force_download) {
    fail<UsageError>("--force-download needs the network, and offline mode is on");
  }
}

std::string endpoint() {
  std::string url = io::environment("HF_ENDPOINT");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? std::string(default_endpoint) : url;
}

bool is_switched_on(const std::string& variable) {
  const std::string value = lowercase(io::environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace weightcast::hub
