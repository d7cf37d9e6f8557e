#pragma once

// Weights on which the kernels' twins are most likely to part.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <random>
#include <utility>
#include <vector>

namespace weightcast::test_support {

/// 37 blocks of 256, so that every kernel has a partial batch to finish, for each awkward case.
inline std::vector<std::vector<float>> awkward_weights(float largest) {
  std::mt19937 random(7);
  std::normal_distribution<float> normal;
  std::student_t_distribution<float> heavy(2);
  const auto one_of = [&](std::vector<float> choices) {
    return [&random, choices = std::move(choices)](std::size_t) {
      return choices[random() % choices.size()];
    };
  };
  const std::vector<std::function<float(std::size_t)>> makers{
      [&](std::size_t) { return normal(random); },
      [&](std::size_t) { return heavy(random) / 50; },
      [&](std::size_t) { return std::abs(normal(random)); },
      [&](std::size_t) { return normal(random) / 1000 - 3; },
      [&](std::size_t) { return random() % 20 == 0 ? normal(random) : 0; },
      [&](std::size_t i) {
        return std::ldexp(normal(random), static_cast<int>(i / 32 % 170) - 150);
      },
      [&](std::size_t i) {
        return std::ldexp(normal(random), static_cast<int>(i / 256) * 4 - 140);
      },
      [&](std::size_t i) { return static_cast<float>(i >> 8) - 18; },
      [&](std::size_t) { return static_cast<float>(random() % 509) / 2 - 127; },
      one_of({0.0F, -0.0F}),
      one_of({-1, 0, 1}),
      one_of({largest, -largest, 0, 1}),
  };
  std::vector<std::vector<float>> cases;
  for (const auto& make : makers) {
    std::vector<float>& values = cases.emplace_back(37 * 256);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = std::clamp(make(i), -largest, largest);
    }
  }
  return cases;
}

}  // namespace weightcast::test_support
