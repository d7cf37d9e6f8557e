// Encoding and decoding on one core, beside ggml in the same process.
// Usage: kernel_benchmark PATH_OF_LIBGGML_BASE

#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "formats/gguf/gguf.h"
#include "kernels/kernels.h"

namespace {

using namespace weightcast;

constexpr std::int64_t row_length = 4096;
constexpr std::int64_t rows = 32;
constexpr std::size_t count = rows * row_length;

using GgmlEncoder = std::size_t(std::uint32_t, const float*, void*, std::int64_t, std::int64_t,
                                std::int64_t, const float*);
using GgmlDecoder = void(const void*, float*, std::int64_t);

/// Keeps the best repetition of each benchmark, in millions of weights a second.
class Speeds : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      double& best = speeds_[run.run_name.function_name];
      best = std::max(
          best, static_cast<double>(run.iterations) * count / run.real_accumulated_time / 1e6);
    }
  }

  double of(std::string_view type, std::string_view what) const {
    return speeds_.at(fmt::format("{} {}", type, what));
  }

 private:
  std::map<std::string, double> speeds_;
};

template <typename Work>
void add(std::string_view type, std::string_view what, const Work& work) {
  const auto loop = [work](benchmark::State& state) {
    while (state.KeepRunning()) {
      work();
      benchmark::ClobberMemory();
    }
  };
  benchmark::RegisterBenchmark(fmt::format("{} {}", type, what).c_str(), loop)
      ->MinTime(0.05)
      ->Repetitions(5);
}

struct Buffers {
  std::vector<std::byte> ours = std::vector<std::byte>(4 * count);
  std::vector<std::byte> theirs = ours;
  std::vector<float> decoded = std::vector<float>(count);
};

}  // namespace

int main(int argument_count, char** arguments) {
  void* ggml = argument_count == 2 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (ggml == nullptr) {
    fmt::print(stderr, "give the path of libggml-base.so\n");
    return 2;
  }
  auto* ggml_encode = reinterpret_cast<GgmlEncoder*>(dlsym(ggml, "ggml_quantize_chunk"));

  std::mt19937 random(1);
  std::student_t_distribution<float> heavy_tailed(6);
  std::vector<float> weights(count);
  for (float& weight : weights) weight = 0.02F * heavy_tailed(random);

  const kernels::KernelSet& set = kernels::active_kernels();
  std::map<DType, Buffers> all;
  for (const gguf::TensorType& type : gguf::tensor_types) {
    const kernels::Codec codec = set.codec(type.dtype);
    if (codec.encode == nullptr || info(type.dtype).kind != Kind::quantized) continue;
    const std::string_view name = name_of(type.dtype);
    const std::string decoder_name = fmt::format("dequantize_row_q{}", name.substr(1));
    auto* ggml_decode = reinterpret_cast<GgmlDecoder*>(dlsym(ggml, decoder_name.c_str()));
    Buffers* own = &all[type.dtype];
    const float* in = weights.data();
    add(name, "encode", [=] { codec.encode(in, own->ours.data(), count); });
    add(name, "ggml encode",
        [=] { ggml_encode(type.id, in, own->theirs.data(), 0, rows, row_length, nullptr); });
    add(name, "decode", [=] { codec.decode(own->ours.data(), own->decoded.data(), count); });
    add(name, "ggml decode", [=] { ggml_decode(own->theirs.data(), own->decoded.data(), count); });
  }
  Speeds speeds;
  benchmark::RunSpecifiedBenchmarks(&speeds);

  fmt::print("Kernels on {}, in millions of weights a second on one core\n\n", set.name);
  fmt::print(
      "| type | encode |  ggml | ratio | decode |  ggml | ratio | RMS error | to ggml's |\n");
  fmt::print(
      "|------|-------:|------:|------:|-------:|------:|------:|----------:|----------:|\n");
  for (auto& entry : all) {
    Buffers& own = entry.second;
    const auto error_of = [&](const std::vector<std::byte>& packed) {
      set.codec(entry.first).decode(packed.data(), own.decoded.data(), count);
      return set.compare(weights.data(), own.decoded.data(), count).relative_error();
    };
    const std::string_view name = name_of(entry.first);
    fmt::print("| {} ", name);
    for (const std::string step : {"encode", "decode"}) {
      const double ours = speeds.of(name, step);
      const double theirs = speeds.of(name, "ggml " + step);
      fmt::print("| {:6.0f} | {:5.0f} | {:5.1f} ", ours, theirs, ours / theirs);
    }
    fmt::print("| {:9.5f} | {:9.3f} |\n", error_of(own.ours),
               error_of(own.ours) / error_of(own.theirs));
  }
}
