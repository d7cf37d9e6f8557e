#include "hub/fetcher.h"

#include <algorithm>
#include <optional>

#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::hub {
namespace {

// If a fresh link is refused too, age was not the cause.
constexpr int most_refused_links = 2;

}  // namespace

void Fetcher::fetch(Range range, const Sink& sink, const Context& context) const {
  const std::uint64_t end = range.first + range.count;
  std::uint64_t next = range.first;
  Backoff backoff(repository_.settings());
  int refused_links = 0;
  while (next < end) {
    std::optional<std::uint64_t> position;
    Request request{refused_links > 0 ? url_ : location()};
    if (end - next < file_.size) {
      request.headers = {fmt::format("Range: bytes={}-{}", next, end - 1)};
    }
    request.on_received = [&](const Response& response, std::string_view bytes) {
      if (!position) {
        position = start_of(response, next, range.count == file_.size);
        set_location(response.url);
      }
      const std::uint64_t known = next - *position;
      *position += bytes.size();
      if (*position > end) fail<HubError>("the server sent more than it was asked for");
      if (*position <= next) return;
      sink(next, bytes.substr(known));
      next = *position;
      backoff.reset();
      refused_links = 0;
    };
    try {
      const Response response = repository_.client.send_once(request, context);
      if (response.ok()) {
        if (next < end) throw Transient("the server's reply ended early");
      } else if (response.url == url_ || ++refused_links > most_refused_links) {
        repository_.refuse(response);
      }
    } catch (const Transient& failure) {
      if (next < end) backoff.wait_after(failure, context);
    }
  }
}

std::string Fetcher::read(Range range, const Context& context) const {
  std::string result;
  result.reserve(range.count);
  fetch(range, [&](std::uint64_t /*offset*/, std::string_view bytes) { result += bytes; }, context);
  return result;
}

std::uint64_t Fetcher::start_of(const Response& response, std::uint64_t wanted,
                                bool is_whole) const {
  static const Pattern content_range(R"(^bytes (\d+)-\d+/(\d+|\*)$)");
  const auto check_size = [&](std::string_view size) {
    if (!size.empty() && size != "*" && size != std::to_string(file_.size)) {
      fail<HubError>("the server sends a file of {} bytes where the Hub lists one of {}",
                     printable(size), file_.size);
    }
  };
  const std::string header = response.header("content-range");
  const auto groups = content_range.groups_in(header);
  if (response.status != 206 || !groups) {
    if (!is_whole) throw RangeIgnored();
    check_size(response.header("content-length"));
    return 0;
  }
  check_size(groups->back());
  if (groups->front() != std::to_string(wanted)) {
    fail<HubError>("the server sent {} when asked for byte {} on", quote(header), wanted);
  }
  return wanted;
}

std::string Fetcher::location() const {
  const std::scoped_lock lock(mutex_);
  return location_;
}

void Fetcher::set_location(const std::string& url) const {
  const std::scoped_lock lock(mutex_);
  location_ = url;
}

}  // namespace weightcast::hub
