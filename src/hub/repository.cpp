#include "hub/repository.h"

#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/transport/url.h"

namespace weightcast::hub {
namespace {

/// The server's own words. Of a storage host's XML only the code and the message are taken, since
/// the rest can repeat a signature; HTML is of no use.
std::string reason_in(const Response& response) {
  static const Pattern xml("<Code>([^<]*)</Code>(?:.*<Message>([^<?]*))?");
  if (const auto parts = xml.groups_in(response.body)) {
    return fmt::format("{}{}{}", (*parts)[0], (*parts)[1].empty() ? "" : ": ", (*parts)[1]);
  }
  const Json body = json_or_null(response.body);
  std::vector<std::string> reasons;
  for (const char* key : {"error", "errors", "message"}) {
    if (!body.contains(key) || !reasons.empty()) continue;
    // A string counts as a list of itself.
    for (const Json& each : body[key]) {
      reasons.push_back(each.is_string() ? each.get<std::string>() : text_at(each, "message"));
    }
  }
  return reasons.empty() ? response.header("x-error-message")
                         : fmt::to_string(fmt::join(reasons, "; "));
}

/// Explains a refusal and what to do about it; empty if the server's own words are enough.
std::string meaning_of(const Response& response, const Repository& repository) {
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message");
  const std::string& how_to_log_in = repository.settings().how_to_log_in;
  const bool has_token = !repository.settings().token.empty();
  const std::string token = "the token from " + repository.settings().token_source;
  if (code == "RevisionNotFound") {
    return "the repository has no branch, tag or commit " + quote(repository.revision());
  }
  if (code == "EntryNotFound") return "the repository has no such file";
  if (code == "GatedRepo") {
    return fmt::format("the repository is gated{}; ask for access at {}{}",
                       has_token ? ", and " + token + " has not been let in" : "",
                       repository.page_url(),
                       has_token ? "" : fmt::format(", then {}", how_to_log_in));
  }
  if (message == "Access to this resource is disabled.") return "the repository has been disabled";
  if (response.status == 401 && has_token && code != "RepoNotFound") {
    return token + " is wrong or has expired; 'hf auth login' gets a new one";
  }
  // So as not to give private names away, the Hub answers for them as for missing ones.
  if (code == "RepoNotFound" || response.status == 401) {
    return has_token
               ? "there is no such repository, or none that " + token + " may see; check the name"
               : fmt::format("no public repository has this name; if it is private, {}",
                             how_to_log_in);
  }
  return "";
}

}  // namespace

std::string Repository::api_url() const {
  return fmt::format("{}/api/{}s/{}", settings().endpoint, address.kind, address.id());
}

std::string Repository::api_url(std::string_view verb, const std::string& other_revision) const {
  return fmt::format("{}/{}/{}", api_url(), verb,
                     url_encoded(other_revision.empty() ? revision() : other_revision));
}

std::string Repository::file_url(const std::string& commit, const std::string& path) const {
  return fmt::format("{}/resolve/{}/{}", page_url(), url_encoded(commit), url_encoded(path, "/"));
}

Json Repository::json_of(const Response& response) const {
  if (!response.ok()) refuse(response);
  Json json = json_or_null(response.body);
  if (json.is_null()) {
    fail<HubError>("{} does not answer as the Hub does; check HF_ENDPOINT and any proxy",
                   Url(response.url).host);
  }
  return json;
}

void Repository::refuse(const Response& response) const {
  const bool is_hub = client.is_on_hub(response.url);
  std::string message = is_hub ? meaning_of(response, *this) : "";
  if (message.empty()) {
    const std::string reason = client.redacted(reason_in(response));
    message = fmt::format("{} refused with HTTP {}{}{}", Url(response.url).host, response.status,
                          reason.empty() ? "" : ": ", reason);
    if (is_hub && response.status == 404) message += "; check the name and the revision";
    if (is_hub && response.status == 403 && !settings().token.empty()) {
      message += "; check the rights of the token from " + settings().token_source;
    }
  }
  if (const std::string id = response.header("x-request-id"); !id.empty()) {
    message += fmt::format(" (request {})", client.redacted(id));
  }
  throw HubError(message);
}

Request json_request(std::string url, const Json& body, std::string_view media_type) {
  return {.url = std::move(url),
          .method = "POST",
          .headers = {fmt::format("Content-Type: {}", media_type),
                      fmt::format("Accept: {}", media_type)},
          .body = memory_source(dump_json(body))};
}

std::string text_at(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace weightcast::hub
