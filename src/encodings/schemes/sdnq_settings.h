#pragma once

// What SDNQ's config says about one layer. Neither its type of codes nor its rotation shows in a
// file.

#include <cstdint>
#include <string>
#include <vector>

#include "encodings/arithmetic.h"
#include "encodings/layer.h"

namespace weightcast::encodings {

class SdnqSettings {
 public:
  /// Throws `UnsupportedError` if the layer has an option that is not understood.
  explicit SdnqSettings(const Layer& layer);

  /// The name of the type of the codes, such as "uint4" or "float6_e3m2fn".
  const std::string& type() const { return type_; }

  /// The number that each packed code stands for; empty if the type is not known.
  std::vector<float> levels() const;

  /// How a weight with so many input channels is rotated. The size is 1 if it is not.
  Rotation rotation(std::uint64_t channels) const;

  bool is_on(std::string_view option) const { return setting(option) == true; }

 private:
  const Json& setting(std::string_view option) const;

  /// Whether an SDNQ of at least version 0.`minor`.`patch` wrote the file, which decides `what`
  /// means.
  bool is_since(int minor, int patch, std::string_view what) const;

  const Json& config_;
  Json of_layer_;
  std::string type_;
};

}  // namespace weightcast::encodings
