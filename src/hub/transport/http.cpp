#include "hub/transport/http.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <exception>

#include "core/fail.h"
#include "core/text/text.h"
#include "hub/transport/curl.h"
#include "hub/transport/url.h"

namespace weightcast::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t largest_reply = std::size_t{256} << 20;
constexpr long buffer_bytes = 512 << 10;
constexpr double longest_connecting = 15;

constexpr std::array transient_codes{CURLE_COULDNT_RESOLVE_PROXY,
                                     CURLE_COULDNT_RESOLVE_HOST,
                                     CURLE_COULDNT_CONNECT,
                                     CURLE_OPERATION_TIMEDOUT,
                                     CURLE_SSL_CONNECT_ERROR,
                                     CURLE_GOT_NOTHING,
                                     CURLE_PARTIAL_FILE,
                                     CURLE_SEND_ERROR,
                                     CURLE_RECV_ERROR,
                                     CURLE_SEND_FAIL_REWIND,
                                     CURLE_HTTP2,
                                     CURLE_HTTP2_STREAM};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// The state of one request, and libcurl's callbacks into it.
class Exchange {
 public:
  Exchange(CURL* handle, const Request& request, const Settings& settings, const Context& context)
      : handle_(handle), request_(request), settings_(settings), context_(context) {
    curl().easy_reset(handle_);
    describe_route();
    describe_request();
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &on_tick);
    set(CURLOPT_HEADERFUNCTION, &on_bytes<&Exchange::take_header>);
    set(CURLOPT_WRITEFUNCTION, &on_bytes<&Exchange::take_body>);
    set(CURLOPT_READFUNCTION, &on_bytes<&Exchange::give_body>);
    set(CURLOPT_SEEKFUNCTION, &on_seek);
    for (const CURLoption option : {CURLOPT_XFERINFODATA, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA,
                                    CURLOPT_READDATA, CURLOPT_SEEKDATA}) {
      set(option, this);
    }
  }
  // The handle must not be left pointing at this object.
  ~Exchange() { curl().easy_reset(handle_); }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  Response run() {
    const CURLcode code = curl().easy_perform(handle_);
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_OK) return std::move(response_);
    const std::string message =
        fmt::format("the connection to {} failed ({})", url_.host,
                    printable(error_[0] != '\0' ? error_.data() : curl().easy_strerror(code)));
    if (std::ranges::count(transient_codes, code) > 0) throw Transient(message);
    const bool is_trust =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    throw HubError(message + (is_trust ? "; SSL_CERT_FILE names the certificates to trust" : ""));
  }

 private:
  template <typename T>
  void set(CURLoption option, T value) {
    curl().easy_setopt(handle_, option, value);
  }

  void describe_route() {
    set(CURLOPT_URL, url_.text.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    // Each transfer has a socket to itself, so HTTP/2 would add only its flow control.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_BUFFERSIZE, buffer_bytes);
    set(CURLOPT_UPLOAD_BUFFERSIZE, buffer_bytes);
    set(CURLOPT_CONNECTTIMEOUT_MS,
        static_cast<long>(1000 * std::min(patience(), longest_connecting)));
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (!settings_.ca_file.empty()) set(CURLOPT_CAINFO, settings_.ca_file.c_str());
    if (!settings_.ca_folder.empty()) set(CURLOPT_CAPATH, settings_.ca_folder.c_str());
    if (!url_.is_secure() && !settings_.http_proxy.empty()) {
      set(CURLOPT_PROXY, settings_.http_proxy.c_str());
    }
  }

  void describe_request() {
    for (const std::string& header : request_.headers) {
      curl_slist* longer = curl().slist_append(headers_.get(), header.c_str());
      if (longer == nullptr) throw std::bad_alloc();
      if (!headers_) headers_.reset(longer);
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.body) {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_.body->size()));
    }
  }

  double patience() const {
    return request_.on_received ? settings_.transfer_patience : settings_.api_patience;
  }

  std::size_t take_header(std::span<char> bytes) {
    const std::string_view line = trimmed({bytes.data(), bytes.size()});
    if (line.starts_with("HTTP/")) {
      response_ = {url_.text};
      const std::string_view status = line.substr(line.find(' ') + 1);
      std::from_chars(status.data(), status.data() + status.size(), response_.status);
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers.emplace(lowercase(line.substr(0, colon)), trimmed(line.substr(colon + 1)));
    }
    return bytes.size();
  }

  std::size_t take_body(std::span<char> bytes) {
    if (response_.ok() && request_.on_received) {
      request_.on_received(response_, {bytes.data(), bytes.size()});
    } else if (response_.body.append(bytes.data(), bytes.size()).size() > largest_reply) {
      fail<HubError>("{} sent a reply of over {}", url_.host, size_text(largest_reply));
    }
    return bytes.size();
  }

  std::size_t give_body(std::span<char> room) {
    room = room.first(std::min<std::uint64_t>(room.size(), request_.body->size() - sent_));
    request_.body->read(sent_, std::as_writable_bytes(room));
    sent_ += room.size();
    if (request_.on_sent) request_.on_sent(room.size());
    return room.size();
  }

  void check_alive(curl_off_t moved) {
    context_.throw_if_cancelled();
    if (std::exchange(moved_, moved) != moved) last_sign_ = Clock::now();
    if (std::chrono::duration<double>(Clock::now() - last_sign_).count() > patience()) {
      throw Transient(fmt::format("{} timed out after {} s of silence", url_.host, patience()));
    }
  }

  /// An exception must not pass through libcurl, so it is kept for `run` to rethrow.
  template <typename Work>
  bool succeeds(const Work& work) {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  template <std::size_t (Exchange::*handle)(std::span<char>)>
  static std::size_t on_bytes(char* data, std::size_t size, std::size_t count, void* pointer) {
    Exchange& self = *static_cast<Exchange*>(pointer);
    // No buffer is this long, so the value also aborts the header and write callbacks.
    std::size_t result = CURL_READFUNC_ABORT;
    self.succeeds([&] { result = (self.*handle)({data, size * count}); });
    return result;
  }

  static int on_tick(void* pointer, curl_off_t /*to_receive*/, curl_off_t received,
                     curl_off_t /*to_send*/, curl_off_t sent) {
    Exchange& self = *static_cast<Exchange*>(pointer);
    return self.succeeds([&] { self.check_alive(received + sent); }) ? 0 : 1;
  }

  /// libcurl starts again by itself if a socket that it kept open turns out to be closed.
  static int on_seek(void* pointer, curl_off_t offset, int /*origin*/) {
    static_cast<Exchange*>(pointer)->sent_ = static_cast<std::uint64_t>(offset);
    return CURL_SEEKFUNC_OK;
  }

  CURL* handle_;
  const Request& request_;
  const Settings& settings_;
  const Context& context_;
  Url url_{request_.url};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl().slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  Response response_;
  std::exception_ptr failure_;
  std::uint64_t sent_ = 0;
  curl_off_t moved_ = 0;
  Clock::time_point last_sign_ = Clock::now();
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Connection::Connection() : handle_(curl().easy_init(), curl().easy_cleanup) {
  if (!handle_) fail<HubError>("libcurl could not be started");
}

Response Connection::perform(const Request& request, const Settings& settings,
                             const Context& context) {
  return Exchange(handle_.get(), request, settings, context).run();
}

}  // namespace weightcast::hub
