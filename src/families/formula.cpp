#include "families/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

using Expression = std::function<Json(const Scope&)>;

/// Whole numbers stay whole, so / rounds down. Doubles hold every extent exactly, and cannot wrap.
Json arithmetic(char operation, const Json& left, const Json& right) {
  if (operation == '+' && left.is_array() && right.is_array()) {
    Json both = left;
    both.insert(both.end(), right.begin(), right.end());
    return both;
  }
  if (!left.is_number() || !right.is_number()) return nullptr;
  const auto [a, b] = std::pair(left.get<double>(), right.get<double>());
  const double result = operation == '+'   ? a + b
                        : operation == '-' ? a - b
                        : operation == '*' ? a * b
                        : operation == '/' ? a / b
                                           : std::fmod(a, b);
  if (!(std::abs(result) < 0x1p53)) return nullptr;
  if (left.is_number_float() || right.is_number_float()) return result;
  return static_cast<std::int64_t>(std::floor(result));
}

bool is_within(const Json& part, const Json& whole) {
  if (whole.is_string() && part.is_string()) {
    return whole.get<std::string>().find(part.get<std::string>()) != std::string::npos;
  }
  return whole.is_array() && std::find(whole.begin(), whole.end(), part) != whole.end();
}

Json apply(std::string_view operation, const Json& left, const Json& right) {
  if (operation == "==") return left == right;
  if (operation == "!=") return left != right;
  if (operation == "in") return is_within(left, right);
  if (operation[0] != '<' && operation[0] != '>') return arithmetic(operation[0], left, right);
  if (!left.is_number() || !right.is_number()) return nullptr;
  if (left == right) return operation.ends_with('=');
  return (left < right) == (operation[0] == '<');
}

Json item_of(const Json& list, const Json& index) {
  if (!list.is_array() || !index.is_number_integer()) return nullptr;
  const auto size = static_cast<std::int64_t>(list.size());
  const std::int64_t at = index.get<std::int64_t>() + (index < 0 ? size : 0);
  return at >= 0 && at < size ? list[static_cast<std::size_t>(at)] : Json();
}

Json whole_root(const Json& number) {
  if (!number.is_number() || number < 0) return nullptr;
  return std::llround(std::sqrt(number.get<double>()));
}

/// A list of equal items as one of them, as configs like to have it.
Json collapsed(const Json& list) {
  const bool is_uniform =
      list.is_array() && !list.empty() &&
      std::adjacent_find(list.begin(), list.end(), std::not_equal_to()) == list.end();
  return is_uniform ? list.front() : list;
}

/// An object from keys and values in turn.
Json object_of(const Json& items) {
  Json object = Json::object();
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].is_string()) object[items[i].get<std::string>()] = items[i + 1];
  }
  return object;
}

Json call(const std::string& name, const Json& arguments, const Scope& scope) {
  static const std::map<std::string_view, Json (*)(const Json&)> of_one_argument{
      {"range", range_of},
      {"sqrt", whole_root},
      {"collapse", collapsed},
      {"len", [](const Json& list) { return Json(list.size()); }},
  };
  if (name == "dict") return object_of(arguments);
  const auto known = of_one_argument.find(name);
  if (known != of_one_argument.end() && arguments.size() == 1) return known->second(arguments[0]);
  std::optional<Json> result = scope.function ? scope.function(name, arguments) : std::nullopt;
  if (!result) fail<FormatError>("no function {} takes these arguments", quote(name));
  return *std::move(result);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) { advance(); }

  Expression whole() {
    Expression result = conditional();
    if (!token_.empty()) fail_here();
    return result;
  }

 private:
  /// From the loosest binding to the tightest.
  using Level = std::array<std::string_view, 7>;
  static constexpr std::array levels{Level{"or"}, Level{"and"},
                                     Level{"==", "!=", "<", "<=", ">", ">=", "in"}, Level{"+", "-"},
                                     Level{"*", "/", "%"}};
  static constexpr std::size_t comparisons = 2;
  static constexpr std::size_t most_tokens = 500;

  [[noreturn]] void fail_here() const {
    fail<FormatError>("the formula {} is malformed at {}", quote(text_),
                      token_.empty() ? "its end" : quote(token_));
  }

  std::string_view advance() {
    static const Pattern token(R"(^\s*(\d+(?:\.\d+)?(?:e-?\d+)?|\w+|'[^']*'|[=!<>]=|\S))");
    const std::string_view last = token_;
    const auto found = token.groups_in(rest_);
    token_ = found ? found->front() : "";
    if (found) {
      rest_.remove_prefix(static_cast<std::size_t>(token_.data() - rest_.data()) + token_.size());
    }
    // The parser and what it builds are both recursive.
    if (++tokens_ > most_tokens) fail<FormatError>("the formula {} is too long", quote(text_));
    return last;
  }

  bool take(std::string_view token) { return token_ == token && !advance().empty(); }

  void expect(std::string_view token) {
    if (!take(token)) fail_here();
  }

  Expression conditional() {
    Expression value = binary(0);
    if (!take("if")) return value;
    const Expression condition = binary(0);
    expect("else");
    return [value, condition, other = conditional()](const Scope& scope) {
      return is_true(condition(scope)) ? value(scope) : other(scope);
    };
  }

  Expression binary(std::size_t level) {
    if (level == levels.size()) return indexed();
    if (level == comparisons && take("not")) {
      return [inner = binary(level)](const Scope& scope) { return Json(!is_true(inner(scope))); };
    }
    Expression left = binary(level + 1);
    while (!token_.empty() && std::ranges::count(levels[level], token_) > 0) {
      const std::string operation(advance());
      left = [left, operation, right = binary(level + 1)](const Scope& scope) {
        Json first = left(scope);
        if (operation != "or" && operation != "and") return apply(operation, first, right(scope));
        return is_true(first) == (operation == "or") ? first : right(scope);
      };
    }
    return left;
  }

  Expression indexed() {
    Expression value = primary();
    while (take("[")) {
      value = [value, index = conditional()](const Scope& scope) {
        return item_of(value(scope), index(scope));
      };
      expect("]");
    }
    return value;
  }

  Expression primary() {
    if (take("[")) return list("]");
    if (take("-")) {
      return [inner = primary()](const Scope& scope) { return arithmetic('-', 0, inner(scope)); };
    }
    if (take("(")) {
      Expression inner = conditional();
      expect(")");
      return inner;
    }
    if (token_.size() > 1 && token_.starts_with('\'')) {
      const std::string_view quoted = advance();
      return [text = std::string(quoted.substr(1, quoted.size() - 2))](const Scope& scope) {
        return Json(interpolate(text, scope));
      };
    }
    if (Json constant = Json::parse(token_, nullptr, false); !constant.is_discarded()) {
      advance();
      return [constant = std::move(constant)](const Scope& /*scope*/) { return constant; };
    }
    return named();
  }

  Expression named() {
    static const Pattern identifier(R"(^[A-Za-z_]\w*$)");
    if (!identifier.found_in(token_)) fail_here();
    const std::string name(advance());
    if (take("(")) {
      return [name, arguments = list(")")](const Scope& scope) {
        return call(name, arguments(scope), scope);
      };
    }
    return [name](const Scope& scope) {
      std::optional<Json> value = scope.variable ? scope.variable(name) : std::nullopt;
      if (!value) fail<FormatError>("a formula uses {}, which is not defined", quote(name));
      return *std::move(value);
    };
  }

  Expression list(std::string_view end) {
    std::vector<Expression> items;
    while (!take(end)) {
      if (!items.empty()) expect(",");
      items.push_back(conditional());
      if (items.size() == 1 && take("for")) return comprehension(items.front(), end);
    }
    return [items](const Scope& scope) {
      Json values = Json::array();
      for (const Expression& item : items) values.push_back(item(scope));
      return values;
    };
  }

  Expression comprehension(const Expression& item, std::string_view end) {
    const std::string name(advance());
    expect("in");
    const Expression source = binary(0);
    const Expression filter = take("if") ? binary(0) : Expression();
    expect(end);
    return [=](const Scope& scope) {
      Json values = Json::array();
      for (const Json& each : source(scope)) {
        const Scope inner = scope.with(name, each);
        if (!filter || is_true(filter(inner))) values.push_back(item(inner));
      }
      return values;
    };
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view token_;
  std::size_t tokens_ = 0;
};

/// Nothing unless the value is a formula.
Expression formula_in(const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  if (text == nullptr || !text->starts_with('=')) return {};
  return Parser(std::string_view(*text).substr(1)).whole();
}

}  // namespace

Scope Scope::with(std::string name, Json value) const {
  const auto lookup = [outer = variable, name = std::move(name),
                       value = std::move(value)](std::string_view asked) -> std::optional<Json> {
    if (asked == name) return value;
    return outer ? outer(asked) : std::nullopt;
  };
  return {lookup, function};
}

Json evaluate(const Json& data, const Scope& scope) {
  if (const Expression formula = formula_in(data)) return formula(scope);
  Json result = data;
  if (result.is_structured()) {
    for (Json& item : result) item = evaluate(item, scope);
  }
  return result;
}

void check_syntax(const Json& data) {
  formula_in(data);
  if (data.is_structured()) std::for_each(data.begin(), data.end(), check_syntax);
}

std::string interpolate(std::string_view text, const Scope& scope) {
  std::string result;
  for (std::size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const std::size_t close = text.find('}', open);
    if (close == std::string_view::npos) fail<FormatError>("{} lacks a }}", quote(text));
    const Json value = Parser(text.substr(open + 1, close - open - 1)).whole()(scope);
    result += text.substr(0, open);
    result += value.is_string() ? value.get<std::string>() : dump_json(value);
    text.remove_prefix(close + 1);
  }
  return result += text;
}

bool is_true(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value != 0;
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
}

Json range_of(const Json& count) {
  constexpr int longest = 1024;
  const double length = count.is_number() ? count.get<double>() : 0;
  if (length > longest) fail<FormatError>("impossible count of blocks: {}", dump_json(count));
  Json numbers = Json::array();
  for (int i = 0; i < length; ++i) numbers.push_back(i);
  return numbers;
}

}  // namespace weightcast
