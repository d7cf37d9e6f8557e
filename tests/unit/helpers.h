#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "weightcast/weightcast.h"

namespace weightcast::test_support {

template <typename ErrorType>
auto FailsWith(const std::string& fragment) {
  return ::testing::ThrowsMessage<ErrorType>(::testing::HasSubstr(fragment));
}

template <typename T>
Tensor tensor_of(DType dtype, Shape shape, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return Tensor::from_bytes(dtype, std::move(shape), {bytes.begin(), bytes.end()});
}

template <typename T>
std::vector<T> values_of(const Tensor& tensor) {
  const std::vector<std::byte> bytes = tensor.read_all();
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline std::vector<float> gaussian(std::size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline Tensor random_tensor(Shape shape, unsigned seed = 1) {
  const std::size_t count =
      std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
  return tensor_of(DType::F32, std::move(shape), gaussian(count, seed));
}

/// A fixture with a folder of its own.
class InFolder : public ::testing::Test {
 protected:
  InFolder() { std::filesystem::create_directories(folder); }
  ~InFolder() override { std::filesystem::remove_all(folder); }

  static std::string contents(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  static void write(const std::filesystem::path& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  std::vector<std::string> listing() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() /
      ("weightcast-test-" + std::to_string(std::random_device()()));
};

}  // namespace weightcast::test_support
