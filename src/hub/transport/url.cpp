#include "hub/transport/url.h"

#include <memory>

#include "core/fail.h"
#include "core/text/text.h"
#include "hub/transport/curl.h"
#include "weightcast/hub.h"

namespace weightcast::hub {

Url::Url(const std::string& base, const std::string& reference) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl().url(), curl().url_cleanup);
  const auto set = [&](const std::string& next) {
    return curl().url_set(url.get(), CURLUPART_URL, next.c_str(), 0) == CURLUE_OK;
  };
  const auto get = [&](CURLUPart part, unsigned flags = 0) {
    char* found = nullptr;
    curl().url_get(url.get(), part, &found, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(found, curl().free);
    return std::string(found != nullptr ? found : "");
  };
  const bool is_valid = set(base) && (reference.empty() || set(reference));
  const std::string scheme = get(CURLUPART_SCHEME);
  if (!is_valid || (scheme != "http" && scheme != "https")) {
    const std::string& wrong = reference.empty() ? base : reference;
    fail<HubError>("{} is not an HTTP or HTTPS address", quote(wrong.substr(0, wrong.find('?'))));
  }
  text = get(CURLUPART_URL);
  host = printable(lowercase(get(CURLUPART_HOST)));
  origin = fmt::format("{}://{}:{}", scheme, host, get(CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

}  // namespace weightcast::hub
