#pragma once

// Calling the Hub's API for one repository, and turning its refusals into helpful errors.

#include <string>
#include <string_view>
#include <utility>

#include "core/fail.h"
#include "core/text/json.h"
#include "hub/address.h"
#include "hub/transport/client.h"

namespace weightcast::hub {

/// One revision of a repository: its URLs, and what the Hub's refusals mean for it.
struct Repository {
  Repository(Address place, const HubOptions& options)
      : address(std::move(place)), client(options) {}

  const Settings& settings() const { return client.settings(); }
  std::string revision() const { return address.revision.empty() ? "main" : address.revision; }

  std::string page_url() const { return settings().endpoint + "/" + address.page(); }
  std::string api_url() const;
  /// For a verb such as "tree" or "commit", at the address's revision unless another is given.
  std::string api_url(std::string_view verb, const std::string& other_revision = "") const;
  std::string file_url(const std::string& commit, const std::string& path) const;

  /// The JSON in a successful response. Any other response throws, through `refuse`.
  Json json_of(const Response& response) const;
  Json ask(const Request& request, const Context& context) {
    return json_of(client.send(request, context));
  }

  /// Throws the `HubError` that says what an unsuccessful response means, and what to do.
  [[noreturn]] void refuse(const Response& response) const;

  Address address;
  Client client;
};

Request json_request(std::string url, const Json& body,
                     std::string_view media_type = "application/json");

/// Empty unless `object` has a string under that key.
std::string text_at(const Json& object, const std::string& key);

/// Runs `work`, which takes a reply apart, and reports one that does not have the expected shape.
template <typename Work>
decltype(auto) understood(const Work& work) {
  try {
    return work();
  } catch (const Json::exception& error) {
    fail<HubError>("the Hub's reply is not as its protocol has it ({})", error.what());
  }
}

}  // namespace weightcast::hub
