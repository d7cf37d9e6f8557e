// The steps before an upload: looking up the account, checking the card, and creating the
// repository and its branch.

#include "core/text/text.h"
#include "hub/upload/upload.h"

namespace weightcast::hub {
namespace {

constexpr int conflict = 409;

bool is_absent(const Response& response) {
  return response.status == 404 || response.header("x-error-code") == "RepoNotFound";
}

void create_repository(Repository& repository, bool is_private, const Context& context) {
  const Address& address = repository.address;
  Json wish{{"name", address.name}, {"organization", address.owner}};
  if (address.kind != "model") wish["type"] = address.kind;
  if (is_private) wish["visibility"] = "private";
  const Response response = repository.client.send(
      json_request(repository.settings().endpoint + "/api/repos/create", wish), context);
  if (!response.ok() && response.status != conflict) repository.refuse(response);
}

}  // namespace

std::string account_name(Repository& repository, const Context& context) {
  const std::string name =
      text_at(repository.ask({repository.settings().endpoint + "/api/whoami-v2"}, context), "name");
  if (!is_name(name)) fail<HubError>("the Hub gives {} as the account's name", quote(name));
  return name;
}

std::optional<Json> look_up(Repository& repository, const std::string& url,
                            const Context& context) {
  const Response response = repository.client.send({url}, context);
  if (is_absent(response)) return std::nullopt;
  return repository.json_of(response);
}

std::optional<std::string> read_text(Repository& repository, const std::string& path,
                                     const Context& context) {
  Response response =
      repository.client.send({repository.file_url(repository.revision(), path)}, context);
  if (response.header("x-error-code") == "RevisionNotFound") {
    response = repository.client.send({repository.file_url("main", path)}, context);
  }
  if (is_absent(response)) return std::nullopt;
  if (!response.ok()) repository.refuse(response);
  return std::move(response.body);
}

void check_card(Repository& repository, const std::string& text, const Context& context) {
  const Response response = repository.client.send(
      json_request(repository.settings().endpoint + "/api/validate-yaml",
                   {{"content", text}, {"repoType", repository.address.kind}}),
      context);
  // Any other failure only means that this server does not check cards.
  if (response.status == 400) located("README.md", [&] { repository.refuse(response); });
}

void create(Repository& repository, bool is_private, const Context& context) {
  // Asking first, because a token may write to a repository and yet not create any.
  std::optional<Json> description = look_up(repository, repository.api_url(), context);
  if (!description) {
    create_repository(repository, is_private, context);
    if (is_private) description = repository.ask({repository.api_url()}, context);
  }
  if (is_private && description && (*description)["private"] != true) {
    fail<HubError>(
        "the repository is public, so nothing was uploaded; make it private at {}/settings, or "
        "leave out --private",
        repository.page_url());
  }
  const std::string revision = repository.revision();
  if (revision == "main" || look_up(repository, repository.api_url("revision"), context)) return;
  const Response response =
      repository.client.send(json_request(repository.api_url("branch"), Json::object()), context);
  if (!response.ok() && response.status != conflict) repository.refuse(response);
}

}  // namespace weightcast::hub
