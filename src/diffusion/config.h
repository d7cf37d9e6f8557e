#pragma once

// Reads the side files of an exported pipeline, and the settings in its JSON configs.

#include <optional>
#include <string>
#include <string_view>

#include "core/fail.h"
#include "core/text/json.h"
#include "weightcast/model.h"

namespace weightcast::diffusion {

/// The text of one of a pipeline's side files, by its path in the folder.
std::optional<std::string> side_text(const Model& pipeline, const std::string& path);

/// A path in the pipeline's folder, as messages show it.
std::string side_label(const Model& pipeline, const std::string& path);

/// A JSON file of settings, whose errors name the file and the key.
class Config {
 public:
  /// Empty if there is no such file.
  Config(const Model& pipeline, const std::string& path);
  Config(std::string label, const std::optional<std::string>& text);

  bool exists() const { return exists_; }
  const std::string& label() const { return label_; }
  const Json& operator[](std::string_view key) const { return field_of(values, key); }

  /// Returns `fallback` if the key is missing or null.
  template <typename T>
  T get(std::string_view key, const T& fallback) const {
    const Json& value = (*this)[key];
    try {
      return value.is_null() ? fallback : value.get<T>();
    } catch (const Json::exception&) {
      refuse(key, "has the wrong type");
    }
  }

  /// A whole number from 1 to 2^20.
  std::size_t count(std::string_view key, std::size_t fallback) const;

  [[noreturn]] void refuse(std::string_view key, std::string_view why) const;

  Json values = Json::object();

 private:
  std::string label_;
  bool exists_;
};

}  // namespace weightcast::diffusion
