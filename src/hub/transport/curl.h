#pragma once

// The functions of libcurl, which is loaded at run time.

#include <curl/curl.h>

#include "io/process.h"

namespace weightcast::hub {

/// libcurl brings some thirty libraries with it, which would double the time that every command
/// takes to start, so it is loaded on first use.
struct Curl {
  io::SharedLibrary library{"curl", 4};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define WEIGHTCAST_CURL(name) \
  decltype(&curl_##name) name = library.function<decltype(curl_##name)>("curl_" #name)
  // NOLINTEND(bugprone-macro-parentheses)
  WEIGHTCAST_CURL(global_init);
  WEIGHTCAST_CURL(free);
  WEIGHTCAST_CURL(getdate);
  WEIGHTCAST_CURL(easy_init);
  WEIGHTCAST_CURL(easy_reset);
  WEIGHTCAST_CURL(easy_setopt);
  WEIGHTCAST_CURL(easy_perform);
  WEIGHTCAST_CURL(easy_strerror);
  WEIGHTCAST_CURL(easy_cleanup);
  WEIGHTCAST_CURL(slist_append);
  WEIGHTCAST_CURL(slist_free_all);
  WEIGHTCAST_CURL(url);
  WEIGHTCAST_CURL(url_set);
  WEIGHTCAST_CURL(url_get);
  WEIGHTCAST_CURL(url_cleanup);
#undef WEIGHTCAST_CURL

  Curl() { global_init(CURL_GLOBAL_DEFAULT); }
};

inline const Curl& curl() {
  static const Curl functions;
  return functions;
}

}  // namespace weightcast::hub
