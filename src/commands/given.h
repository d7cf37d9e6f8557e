#pragma once

// A value that was given for an option: on the command line, in JSON or as a keyword in Python.

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "commands/source.h"
#include "weightcast/error.h"

namespace weightcast::commands {

/// An option got a value of the wrong type, such as a list for a number. Python raises TypeError.
struct WrongType : UsageError {
  using UsageError::UsageError;
};

struct Given {
  enum class Type : std::uint8_t { none, boolean, number, text, list, model, other };

  /// The flag or the key that errors name.
  std::string label;
  Type type = Type::none;
  /// Numbers and booleans are spelled out too, so that all are parsed as the command line's are.
  std::string text{};
  std::vector<Given> items{};
  Source source{};

  /// Each of these throws `UsageError` if the value does not fit.
  void store(bool& value) const;
  void store(std::string& value) const;
  void store(std::filesystem::path& value) const;
  void store(double& value) const;
  void store(Source& value) const;
  void store(std::unsigned_integral auto& value) const { value = whole_number(); }
  template <typename T>
  void store(std::optional<T>& value) const {
    store(value.emplace());
  }
  template <typename T>
  void store(std::vector<T>& values) const {
    store(values.emplace_back());
  }

  template <typename T>
  T as() const {
    T value{};
    store(value);
    return value;
  }

  /// The spelling of a number, which may also be given as text.
  const std::string& numeral() const;

  [[noreturn]] void refuse() const;

 private:
  std::uint64_t whole_number() const;
};

}  // namespace weightcast::commands
