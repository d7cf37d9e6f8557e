#include "hub/transport/client.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <exception>
#include <random>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/transport/curl.h"
#include "hub/transport/url.h"

namespace weightcast::hub {
namespace {

constexpr int most_redirects = 20;
constexpr int most_retries = 5;
constexpr int most_doublings = 3;
// The Hub's rate limits have windows of five minutes.
constexpr double longest_server_wait = 600;

/// 0 if the server does not say.
double wait_asked_by(const Response& response) {
  static const Pattern used_up(R"(\br=0\s*;\s*t=(\d{1,9}))");
  static const Pattern seconds(R"(^\d{1,9}$)");
  const std::string limit = response.header("ratelimit");
  if (const auto reset = used_up.groups_in(limit); reset && response.status == 429) {
    return std::stod(std::string(reset->front()));
  }
  const std::string after = response.header("retry-after");
  if (seconds.found_in(after)) return std::stod(after);
  const std::time_t date = curl().getdate(after.c_str(), nullptr);
  return std::max(0.0, std::difftime(date, std::time(nullptr)));
}

bool is_transient(const Response& response) {
  const int status = response.status;
  if (status == 409) {
    return response.body.find("another conflicting operation is in progress") != std::string::npos;
  }
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

bool is_redirect(const Request& request, const Response& response) {
  // The older redirects would turn any request into a GET.
  const bool keeps_method = response.status == 307 || response.status == 308;
  return response.status / 100 == 3 && !response.header("location").empty() &&
         (keeps_method || request.method == "GET");
}

}  // namespace

Response Client::send_once(Request request, const Context& context) {
  if (settings_.offline) fail<HubError>("this needs the network, and offline mode is on");
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    Response response = perform(request, context);
    const Url url(request.url);
    if (is_on_hub(request.url)) pass_on_warnings(response, context);
    if (is_transient(response)) {
      throw Transient(fmt::format("{} {} (HTTP {})", url.host,
                                  response.status == 429 ? "is limiting the rate of requests"
                                                         : "could not serve the request",
                                  response.status),
                      wait_asked_by(response));
    }
    if (!is_redirect(request, response)) return response;
    const Url next(request.url, response.header("location"));
    if (url.is_secure() && !next.is_secure()) {
      fail<HubError>("{} redirects to {} without encryption", url.host, next.host);
    }
    request.url = next.text;
  }
  fail<HubError>("{} redirects over {} times", Url(request.url).host, most_redirects);
}

Response Client::send(const Request& request, const Context& context) {
  for (Backoff backoff(settings_);;) {
    try {
      return send_once(request, context);
    } catch (const Transient& failure) {
      backoff.wait_after(failure, context);
    }
  }
}

bool Client::is_on_hub(const std::string& url) const {
  return Url(url).origin == Url(settings_.endpoint).origin;
}

std::string Client::on_endpoint(const std::string& url) const {
  if (!url.starts_with(std::string(default_endpoint) + "/")) return url;
  return settings_.endpoint + url.substr(default_endpoint.size());
}

std::string Client::redacted(std::string text) const {
  constexpr std::size_t longest = 500;
  constexpr std::string_view mask = "[token]";
  const std::string& token = settings_.token;
  for (std::size_t at = text.find(token); !token.empty() && at != std::string::npos;
       at = text.find(token, at + mask.size())) {
    text.replace(at, token.size(), mask);
  }
  return printable(text.substr(0, longest));
}

Connection Client::borrow(const Context& context) {
  std::unique_lock lock(mutex_);
  while (lent_ == most_connections) {
    returned_.wait_for(lock, std::chrono::milliseconds(50));
    context.throw_if_cancelled();
  }
  if (idle_.empty()) idle_.emplace_back();
  Connection connection = std::move(idle_.back());
  idle_.pop_back();
  ++lent_;
  return connection;
}

void Client::give_back(Connection connection) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(connection));
  --lent_;
  returned_.notify_one();
}

Response Client::perform(Request request, const Context& context) {
  // With compression on offer, some servers ignore ranges.
  request.headers.insert(request.headers.end(),
                         {"User-Agent: weightcast", "Accept-Encoding: identity", "Expect:"});
  if (request.with_token && !settings_.token.empty() && is_on_hub(request.url)) {
    request.headers.push_back("Authorization: Bearer " + settings_.token);
  }
  Connection connection = borrow(context);
  Response response;
  std::exception_ptr failure;
  try {
    response = connection.perform(request, settings_, context);
  } catch (...) {
    failure = std::current_exception();
  }
  give_back(std::move(connection));
  if (failure) std::rethrow_exception(failure);
  return response;
}

void Client::pass_on_warnings(const Response& response, const Context& context) {
  for (const auto& [name, value] : response.headers) {
    if (name != "x-hf-warning") continue;
    const std::size_t topic_end = value.find(';');
    std::unique_lock lock(mutex_);
    const bool is_new = warned_topics_.insert(value.substr(0, topic_end)).second;
    lock.unlock();
    const std::size_t start = std::min(value.find_first_not_of(' ', topic_end + 1), value.size());
    if (is_new) context.warn("the Hub says: " + redacted(value.substr(start)));
  }
}

void Backoff::wait_after(const Transient& failure, const Context& context) {
  if (failures_ == most_retries) {
    fail<HubError>("{}; gave up after {} tries", failure.what(), most_retries + 1);
  }
  if (failure.wait > longest_server_wait) {
    fail<HubError>("{}, and asks for a wait of {:.0f} s; try again then", failure.what(),
                   failure.wait);
  }
  // The jitter keeps clients that failed together from coming back together.
  std::random_device random;
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(random);
  const double seconds =
      failure.wait + jitter * std::ldexp(first_wait_, std::min(failures_++, most_doublings));
  context.warn(fmt::format("{}; trying again in {:.3g} s", failure.what(), seconds));
  io::sleep(seconds, context);
}

}  // namespace weightcast::hub
