#pragma once

// What an option is declared to: the command line, or the keywords of a call from Python.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weightcast/hub_options.h"
#include "weightcast/model.h"

namespace weightcast {

/// An option's names on the command line and in Python.
class OptionName {
 public:
  /// `usage` is the flag, and then what --help calls its value, as in "--cache-dir DIR". Shells
  /// complete a MODEL, FILE, FOLDER or DIR as a path.
  OptionName(const char* usage) : usage_(usage) {}
  /// For an option whose keyword is not spelled like its flag.
  OptionName(const char* key, const char* usage) : key_(key), usage_(usage) {}

  /// "cache_dir"
  std::string key() const;
  /// "--cache-dir", or "-m,--message"
  std::string flag() const { return usage_.substr(0, usage_.find(' ')); }
  const std::string& usage() const { return usage_; }

 private:
  std::string key_;
  std::string usage_;
};

/// Has a function for each kind of option, which says where a value goes if one is given.
class Fields {
 public:
  using Name = OptionName;
  using Words = std::vector<std::string>;
  using Pair = std::pair<std::string, std::string>;
  template <typename T>
  using Take = std::function<void(const T&)>;
  /// Cuts the command line's text for a pair in two.
  using Split = Pair (*)(std::string_view usage, std::string_view text);

  virtual ~Fields() = default;

  /// The heading under which --help lists the options that follow.
  virtual void group(const std::string& heading) = 0;

  virtual void flag(const Name& name, const std::string& help, bool& value) = 0;
  /// --help lists the choices after `help`, unless they are many.
  virtual void text(const Name& name, const std::string& help, const Words& choices,
                    const Take<std::string>& take) = 0;
  virtual void path(const Name& name, const std::string& help, std::filesystem::path& value) = 0;
  virtual void number(const Name& name, const std::string& help, const Take<double>& take) = 0;
  virtual void whole_number(const Name& name, const std::string& help,
                            const Take<std::uint64_t>& take) = 0;
  /// Bytes, as a number or as text such as "5GB".
  virtual void size(const Name& name, const std::string& help, std::uint64_t& value) = 0;
  /// Text. Python also takes True for the stored token, and False for none.
  virtual void token(const Name& name, const std::string& help, HubOptions& hub) = 0;

  /// The next three have many values: the flag is repeated, and Python passes a collection.
  virtual void texts(const Name& name, const std::string& help, const Take<std::string>& take) = 0;
  virtual void pairs(const Name& name, const std::string& help, const Words& choices, Split split,
                     const Take<Pair>& take) = 0;
  virtual void metadata(const Name& name, const std::string& help, Metadata& values) = 0;

  /// `text` and `texts`, for values that are stored as they are.
  void option(const Name& name, const std::string& help, const Words& choices, std::string& value);
  void option(const Name& name, const std::string& help, std::string& value);
  void repeated(const Name& name, const std::string& help, Words& values);
};

}  // namespace weightcast
