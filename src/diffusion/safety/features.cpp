#include "diffusion/safety/features.h"

#include <algorithm>
#include <cmath>

namespace weightcast::diffusion {
namespace {

using Colour = std::array<float, 3>;

constexpr Colour clip_means{0.48145466F, 0.4578275F, 0.40821073F};
constexpr Colour clip_deviations{0.26862954F, 0.26130258F, 0.27577711F};

/// Reads a size, which is an object in newer configs and a bare number in older ones.
std::size_t side_in(Config config, const std::string& key, std::string_view inner) {
  if (const Json sizes = config[key]; sizes.is_object()) {
    const Json& side = field_of(sizes, inner);
    const auto differs = [&](const Json& each) { return !each.is_null() && each != side; };
    if (side.is_null() || std::any_of(sizes.begin(), sizes.end(), differs)) {
      config.refuse(key, "is not supported");
    }
    config.values[key] = side;
  }
  return config.count(key, 224);
}

/// Keys's kernel with a = -1/2.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// Gives each row a new width, and returns the transpose, so that two calls resize a picture. As in
/// Pillow, the kernel widens when shrinking, and each pass rounds to bytes.
Picture resized_and_turned(const Picture& picture, std::size_t width) {
  Picture result{picture.height, width, std::vector<std::uint8_t>(3 * picture.height * width)};
  const double ratio = static_cast<double>(picture.width) / static_cast<double>(width);
  const double stretch = std::max(ratio, 1.0);
  for (std::size_t x = 0; x < width; ++x) {
    const double centre = (static_cast<double>(x) + 0.5) * ratio;
    const auto first = static_cast<std::size_t>(std::max(centre - 2 * stretch + 0.5, 0.0));
    const auto end =
        std::min(static_cast<std::size_t>(std::floor(centre + 2 * stretch + 0.5)), picture.width);
    std::valarray<double> weights(end - first);
    for (std::size_t i = first; i < end; ++i) {
      weights[i - first] = cubic((static_cast<double>(i) + 0.5 - centre) / stretch);
    }
    weights /= weights.sum();
    for (std::size_t line = 0; line < 3 * picture.height; ++line) {
      double sum = 0;
      for (std::size_t i = first; i < end; ++i) {
        sum += weights[i - first] * picture.pixels[3 * (line / 3 * picture.width + i) + line % 3];
      }
      result.pixels[3 * x * picture.height + line] =
          static_cast<std::uint8_t>(std::clamp(std::round(sum), 0.0, 255.0));
    }
  }
  return result;
}

}  // namespace

FeatureExtractor::FeatureExtractor(const Config& config)
    : shortest_side_(side_in(config, "size", "shortest_edge")),
      crop_(side_in(config, "crop_size", "height")),
      means_(config.get("image_mean", clip_means)),
      deviations_(config.get("image_std", clip_deviations)) {
  constexpr int bicubic = 3;
  for (const char* step : {"do_resize", "do_center_crop", "do_rescale", "do_normalize"}) {
    if (!config.get(step, true)) config.refuse(step, "is not supported");
  }
  if (config.get("resample", bicubic) != bicubic) config.refuse("resample", "is not supported");
  if (std::abs(255 * config.get("rescale_factor", 1.0 / 255) - 1) > 1e-6) {
    config.refuse("rescale_factor", "is not supported");
  }
  if (crop_ > shortest_side_) config.refuse("crop_size", "is more than the size");
}

Batch FeatureExtractor::features_of(const Picture& picture) const {
  const std::size_t shortest = std::min(picture.width, picture.height);
  const Picture resized =
      resized_and_turned(resized_and_turned(picture, picture.width * shortest_side_ / shortest),
                         picture.height * shortest_side_ / shortest);
  const std::size_t top = (resized.height - crop_) / 2;
  const std::size_t left = (resized.width - crop_) / 2;
  Batch features{{1, 3, crop_, crop_}, Floats(3 * crop_ * crop_)};
  for (std::size_t i = 0; i < features.values.size(); ++i) {
    const std::size_t colour = i / (crop_ * crop_);
    const std::size_t pixel = (top + i / crop_ % crop_) * resized.width + left + i % crop_;
    const float value = static_cast<float>(resized.pixels[3 * pixel + colour]) / 255;
    features.values[i] = (value - means_[colour]) / deviations_[colour];
  }
  return features;
}

}  // namespace weightcast::diffusion
