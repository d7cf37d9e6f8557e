#include "core/json.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/text.h"

namespace weightcast {
namespace {

constexpr std::size_t max_depth = 100;

/// The library's own builder takes any depth and merges repeated keys in silence, and its callback
/// parser, which could see both, is quadratic in the number of keys.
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

  /// The keys of that field of the root go into `keys`, in order.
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
    fail<FormatError>("invalid JSON at byte {} ({})", position, printable(reason));
  }

 private:
  bool put(Json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool enter(Json container) {
    if (open_.size() == max_depth) fail<FormatError>("JSON nested over {} deep", max_depth);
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

Json parse(std::string_view text, bool unique_keys) {
  // The parser would take a NUL for the end of its input.
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    fail<FormatError>("invalid JSON at byte {} (a NUL byte)", at + 1);
  }
  Json root;
  Builder builder(root, unique_keys);
  Json::sax_parse(text, &builder);
  return root;
}

std::string without_non_finite(std::string_view text) {
  constexpr std::array<std::string_view, 3> words{"NaN", "Infinity", "-Infinity"};
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(words, [&](auto w) { return text.starts_with(w); });
    if (!in_string && word != words.end()) {
      result += "null";
      text.remove_prefix(word->size());
      continue;
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, text.front() == '\\' ? 2 : 1);
    result += piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

}  // namespace

Json parse_json(std::string_view text) { return parse(text, true); }

Json parse_python_json(std::string_view text) { return parse(without_non_finite(text), false); }

std::vector<std::string> keys_in_order(std::string_view text, std::string_view field) {
  Json root;
  std::vector<std::string> keys;
  Builder builder(root, false);
  builder.watch(field, keys);
  Json::sax_parse(without_non_finite(text), &builder);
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
