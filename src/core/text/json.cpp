#include "core/text/json.h"

#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/text/json_text.h"
#include "core/text/text.h"
#include "core/text/unicode.h"

namespace weightcast {
namespace {

/// The library's own builder merges repeated keys in silence, and its callback parser, which
/// could see them, is quadratic in the number of keys.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder(Json& root, bool unique_keys) : slot_(&root), unique_keys_(unique_keys) {}

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(number_integer_t value) override { return put(value); }
  bool number_unsigned(number_unsigned_t value) override { return put(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return put(value); }
  bool string(string_t& value) override { return put(std::move(value)); }
  bool binary(binary_t& value) override { return put(std::move(value)); }
  bool start_object(std::size_t /*size*/) override { return enter(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return enter(Json::array()); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  /// Collects in `keys`, in order, the keys of the root's field named `field`.
  void watch(std::string_view field, std::vector<std::string>& keys) {
    watched_ = field;
    keys_ = &keys;
  }

  bool key(string_t& name) override {
    if (open_.size() == 1) is_in_watched_ = keys_ != nullptr && name == watched_;
    if (open_.size() == 2 && is_in_watched_) keys_->push_back(name);
    const auto [entry, is_new] = open_.back()->emplace(name, nullptr);
    if (!is_new && unique_keys_) fail<FormatError>("the key {} occurs twice", quote(name));
    slot_ = &entry.value();
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();
    const std::string_view reason = what.substr(what.find("] ") + 2, 200);
    const bool is_encoding = reason.find("ill-formed UTF-8") != std::string_view::npos;
    fail<FormatError>("invalid JSON at byte {} ({}){}", position, printable(reason),
                      is_encoding ? "; save it as UTF-8" : "");
  }

 private:
  bool put(Json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool enter(Json container) {
    put(std::move(container));
    open_.push_back(slot_);
    return true;
  }

  bool leave() {
    open_.pop_back();
    return true;
  }

  Json* slot_;
  bool unique_keys_;
  std::vector<Json*> open_;
  std::string_view watched_;
  std::vector<std::string>* keys_ = nullptr;
  bool is_in_watched_ = false;
};

void parse(std::string_view text, Builder& builder) {
  // The parser would take a NUL for the end of its input.
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    fail<FormatError>("invalid JSON at byte {} (a NUL byte); save it as UTF-8", at + 1);
  }
  Json::sax_parse(text, &builder);
}

void parse_as_saved(std::string_view text, Builder& builder) {
  std::string narrow;
  if (is_utf16(text) && text.size() <= limits::text_bytes) {
    text = narrow = as_utf8(std::string(text));
  }
  check_json_limits(text);
  const std::optional<std::string> finite = without_non_finite(text);
  parse(finite ? *finite : text, builder);
}

}  // namespace

Json parse_json(std::string_view text, std::uint64_t most_values) {
  check_json_limits(text, most_values);
  Json root;
  Builder builder(root, true);
  parse(text, builder);
  return root;
}

Json parse_python_json(std::string_view text) {
  Json root;
  Builder builder(root, false);
  parse_as_saved(text, builder);
  return root;
}

Json json_or_null(std::string_view text) {
  try {
    return text.empty() ? Json() : parse_python_json(text);
  } catch (const FormatError&) {
    return {};
  }
}

Json json_if_valid(std::string_view text) {
  check_json_limits(text);
  Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) return {};
  return json;
}

std::vector<std::string> keys_in_order(std::string_view text, std::string_view field) {
  Json root;
  std::vector<std::string> keys;
  Builder builder(root, false);
  builder.watch(field, keys);
  parse_as_saved(text, builder);
  return keys;
}

const Json& field_of(const Json& object, std::string_view key) {
  static const Json nothing;
  const auto found = object.find(key);
  return found == object.end() ? nothing : *found;
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace weightcast
