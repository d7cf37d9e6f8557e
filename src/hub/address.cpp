#include "hub/address.h"

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/settings.h"

namespace weightcast::hub {
namespace {

// A revision ends at a slash, except for these two kinds of ref.
constexpr std::string_view revision_syntax = R"(refs/pr/\d+|refs/convert/[\w.-]+|[^/]+)";

std::string url_decoded(std::string_view text) {
  static const Pattern escape("^%[[:xdigit:]]{2}");
  std::string result;
  while (!text.empty()) {
    const bool is_escape = escape.found_in(text);
    result += is_escape ? static_cast<char>(std::stoi(std::string(text.substr(1, 2)), nullptr, 16))
                        : text.front();
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return result;
}

/// From the groups that the patterns for URIs and URLs share.
Address from_groups(const std::vector<std::string_view>& groups) {
  Address address{.owner = std::string(groups[1]),
                  .name = std::string(groups[2]),
                  .revision = url_decoded(groups[3]),
                  .path = std::string(groups[4])};
  if (!groups[0].empty()) address.kind = groups[0];
  if (address.path.ends_with('/')) address.path.pop_back();
  return address;
}

std::optional<Address> parse_uri(std::string_view rest) {
  static const Pattern uri(fmt::format(
      "^(?:(model|dataset|space)s/)?([^/@]+)/([^/@]+)(?:@({}))?(?:/(.*))?$", revision_syntax));
  const auto groups = uri.groups_in(rest);
  return groups ? std::optional(from_groups(*groups)) : std::nullopt;
}

std::optional<Address> parse_url(std::string_view url) {
  static const Pattern hub(R"(^https?://(?:www\.)?(?:huggingface\.co|hf\.co)/(.*))");
  static const Pattern page(
      fmt::format("^(?:(dataset|space)s/)?([^/]+)/([^/]+)"
                  "(?:/?|/(?:blob|resolve|raw|tree|blame)/({})(?:/(.*))?)$",
                  revision_syntax));
  const std::string mirror = endpoint() + "/";
  url = url.substr(0, url.find_first_of("?#"));
  if (const auto on_hub = hub.groups_in(url)) {
    url = on_hub->front();
  } else if (url.starts_with(mirror)) {
    url.remove_prefix(mirror.size());
  } else {
    fail<UsageError>(
        "{} is not on the Hugging Face Hub; download it first or, for a mirror, set HF_ENDPOINT",
        quote(url));
  }
  const auto groups = page.groups_in(url);
  if (!groups) return std::nullopt;
  Address address = from_groups(*groups);
  address.path = url_decoded(address.path);
  return address;
}

std::optional<Address> parse_any(std::string_view text) {
  static const Pattern bare("^([^/@]+)(?:@(.+))?$");
  if (text.starts_with("hf://")) return parse_uri(text.substr(5));
  if (has_scheme(text)) return parse_url(text);
  if (const auto groups = bare.groups_in(text)) {
    return Address{.name = std::string((*groups)[0]), .revision = url_decoded((*groups)[1])};
  }
  std::optional<Address> address = parse_short_address(text);
  return address ? address : parse_uri(text);
}

}  // namespace

std::string Address::page() const { return kind == "model" ? id() : kind + "s/" + id(); }

std::string Address::root() const {
  return "hf://" + page() + (revision.empty() ? "" : "@" + url_encoded(revision));
}

bool has_scheme(std::string_view text) {
  return text.starts_with("hf://") || text.starts_with("https://") || text.starts_with("http://");
}

std::optional<Address> parse_short_address(std::string_view text) {
  static const Pattern form("^([^/@]+)/([^/@]+)(?:@(.+))?$");
  const auto groups = form.groups_in(text);
  if (!groups || !is_name((*groups)[0]) || !is_name((*groups)[1])) return std::nullopt;
  return from_groups({"", (*groups)[0], (*groups)[1], (*groups)[2], ""});
}

Address parse_address(std::string_view text, const std::string& revision) {
  std::optional<Address> address = parse_any(text);
  if (!address || !is_name(address->name) || !(address->owner.empty() || is_name(address->owner))) {
    fail<UsageError>("{} is not an address on the Hub, as hf://owner/name[@revision][/path] is",
                     quote(text.substr(0, text.find('?'))));
  }
  if (address->revision.empty()) address->revision = revision;
  if (!revision.empty() && revision != address->revision) {
    fail<UsageError>("the address names the revision {}, and --revision names {}",
                     quote(address->revision), quote(revision));
  }
  for (const std::string& part : {address->revision, address->path}) {
    if (!part.empty() && !stays_inside(part)) {
      fail<UsageError>("{} cannot be a revision or a path in a repository", quote(part));
    }
  }
  return *address;
}

bool is_name(std::string_view text) {
  static const Pattern allowed(R"(^\w([\w.-]{0,94}\w)?$)");
  static const Pattern forbidden(R"(--|\.\.|\.git$)");
  return allowed.found_in(text) && !forbidden.found_in(text);
}

bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool stays_inside(std::string_view path) {
  // A file under .git could be a hook, which git would run.
  static const Pattern escape(R"((?i)(^|[/\\])(\.{0,2}|\.git)([/\\]|$)|^[a-z]:|\x00)");
  return !escape.found_in(path);
}

std::string url_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view unreserved =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string result;
  for (const char c : text) {
    if (unreserved.find(c) != std::string_view::npos || kept.find(c) != std::string_view::npos) {
      result += c;
    } else {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

}  // namespace weightcast::hub
