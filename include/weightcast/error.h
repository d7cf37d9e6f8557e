#pragma once

// The exceptions that the library throws.

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weightcast {

/// The base of everything the library throws. The message is written for the end user.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts the place (a file, a tensor) in front of the message as the error travels outward.
  void locate(std::string_view place) { message_ = std::string(place) + ": " + message_; }

 private:
  std::string message_;
};

/// The input is damaged, or is no model at all.
struct FormatError : Error {
  using Error::Error;
};

/// The input is sound, but weightcast or the output format cannot represent it.
struct UnsupportedError : Error {
  using Error::Error;
};

/// A weight cannot be written in the requested type: it overflows, or it is NaN.
struct ValueError : Error {
  using Error::Error;
};

/// An argument or option is wrong.
struct UsageError : Error {
  using Error::Error;

  /// If a name was refused as none of those that fit: that name, and those that do.
  std::string refused;
  std::vector<std::string> choices;
};

/// The operating system refused: a missing file, a full disk.
struct IoError : Error {
  using Error::Error;
};

/// `Context::cancelled` returned true.
struct Cancelled : Error {
  Cancelled() : Error("interrupted") {}
};

}  // namespace weightcast
