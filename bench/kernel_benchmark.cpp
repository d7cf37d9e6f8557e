// Encoding and decoding on one core, beside ggml in the same process.
// Usage: kernel_benchmark PATH_OF_LIBGGML_BASE OUTPUT_OF_GGUF_DECODING_PY

#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "formats/gguf/gguf.h"
#include "kernels/kernels.h"
#include "weightcast/workspace.h"

namespace {

using namespace weightcast;

constexpr std::int64_t row_length = 4096;
constexpr std::int64_t rows = 32;
constexpr std::size_t count = rows * row_length;

using GgmlEncoder = std::size_t(std::uint32_t, const float*, void*, std::int64_t, std::int64_t,
                                std::int64_t, const float*);
using GgmlDecoder = void(const void*, float*, std::int64_t);
using Bytes = std::vector<std::byte>;

/// Keeps the best repetition of each benchmark, in millions of weights a second.
class Speeds : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      double& best = speeds_[run.run_name.function_name];
      best = std::max(best,
                      static_cast<double>(run.iterations) * count / run.cpu_accumulated_time / 1e6);
    }
  }

  double of(DType dtype, std::string_view what) const {
    return speeds_.at(fmt::format("{} {}", name_of(dtype), what));
  }

 private:
  std::map<std::string, double> speeds_;
};

template <typename Work>
void add(DType dtype, std::string_view what, const Work& work) {
  const auto loop = [work](benchmark::State& state) {
    while (state.KeepRunning()) {
      work();
      benchmark::ClobberMemory();
    }
  };
  benchmark::RegisterBenchmark(fmt::format("{} {}", name_of(dtype), what).c_str(), loop)
      ->MinTime(0.02)
      ->Repetitions(5);
}

class Comparison {
 public:
  explicit Comparison(void* ggml) : ggml_(ggml) {
    std::mt19937 random(1);
    std::student_t_distribution<float> heavy_tailed(6);
    for (float& weight : weights_) weight = 0.02F * heavy_tailed(random);
    for (std::byte& byte : noise_) byte = static_cast<std::byte>(random());
    std::lognormal_distribution<float> uneven(-5, 1);
    for (std::size_t i = 0; i < count; ++i) {
      importance_[i] =
          i < row_length ? std::min(uneven(random), 1.0F) : importance_[i - row_length];
    }
    for (const gguf::TensorType& type : gguf::tensor_types) {
      if (info(type.dtype).kind != Kind::quantized) continue;
      if (set_.codec(type.dtype).search != nullptr) add_encoders(type);
      if (set_.codec(type.dtype).decode != nullptr) add_decoders(type.dtype);
    }
  }

  void print_encoders(const Speeds& speeds) {
    fmt::print("Encoding on {}, in millions of weights a second on one core\n\n", set_.name);
    fmt::print(
        "| type | speed | ggml | ratio | with `--imatrix` | ggml | ratio | `best` | RMS error "
        "| to ggml's | at `best` |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n");
    for (const auto& [dtype, packed] : encoded_) {
      fmt::print("| {} ", name_of(dtype));
      for (const std::string step : {"encode", "weighted"}) {
        const double ours = speeds.of(dtype, step);
        const double theirs = speeds.of(dtype, "ggml " + step);
        fmt::print("| {:.0f} | {:.1f} | {:.1f} ", ours, theirs, ours / theirs);
      }
      const double ours = error_of(dtype, packed.ours);
      const double theirs = error_of(dtype, packed.theirs);
      fmt::print("| {:.0f} | {:.5f} | {:.3f} | {:.3f} |\n", speeds.of(dtype, "best"), ours,
                 ours / theirs, error_of(dtype, packed.best) / theirs);
    }
  }

  void print_decoders(const Speeds& speeds, const std::map<std::string, double>& of_package) const {
    fmt::print("\nDecoding, likewise\n\n| type | speed | ggml | ratio | gguf package | ratio |\n");
    fmt::print("|---|--:|--:|--:|--:|--:|\n");
    for (const DType dtype : decodable_) {
      const double ours = speeds.of(dtype, "decode");
      const double theirs = speeds.of(dtype, "ggml decode");
      fmt::print("| {} | {:.0f} | {:.0f} | {:.1f} ", name_of(dtype), ours, theirs, ours / theirs);
      const auto found = of_package.find(std::string(name_of(dtype)));
      fmt::print("{}\n",
                 found == of_package.end()
                     ? "| | |"
                     : fmt::format("| {:.0f} | {:.0f} |", found->second, ours / found->second));
    }
  }

 private:
  struct Encoded {
    Bytes ours = Bytes(2 * count);
    Bytes theirs = ours;
    Bytes best = ours;
    Bytes weighted = ours;
  };

  void add_encoders(const gguf::TensorType& type) {
    auto* theirs = reinterpret_cast<GgmlEncoder*>(dlsym(ggml_, "ggml_quantize_chunk"));
    const kernels::Codec codec = set_.codec(type.dtype);
    const kernels::Effort* weighted = &effort_for(type.dtype, kernels::Level::weighted);
    const kernels::Effort* thorough = &effort_for(type.dtype, kernels::Level::thorough);
    Encoded* out = &encoded_[type.dtype];
    const float* in = weights_.data();
    const float* importance = importance_.data();
    add(type.dtype, "encode", [=] { codec.encode(in, out->ours.data(), count); });
    add(type.dtype, "ggml encode",
        [=] { theirs(type.id, in, out->theirs.data(), 0, rows, row_length, nullptr); });
    add(type.dtype, "weighted",
        [=] { codec.search(in, importance, *weighted, out->weighted.data(), count); });
    add(type.dtype, "ggml weighted",
        [=] { theirs(type.id, in, out->weighted.data(), 0, rows, row_length, importance); });
    add(type.dtype, "best", [=] { codec.search(in, nullptr, *thorough, out->best.data(), count); });
  }

  /// What weightcast cannot encode is decoded from random bytes.
  void add_decoders(DType dtype) {
    std::string symbol = "dequantize_row_" + lowercase(name_of(dtype));
    if (symbol.ends_with("_k")) symbol.back() = 'K';
    auto* theirs = reinterpret_cast<GgmlDecoder*>(dlsym(ggml_, symbol.c_str()));
    if (theirs == nullptr) return;  // A type that is newer than this ggml.
    decodable_.push_back(dtype);
    const std::byte* in = (encoded_.contains(dtype) ? encoded_[dtype].ours : noise_).data();
    float* out = decoded_.data();
    add(dtype, "decode", [=, ours = set_.codec(dtype).decode] { ours(in, out, count); });
    add(dtype, "ggml decode", [=] { theirs(in, out, count); });
  }

  double error_of(DType dtype, const Bytes& packed) {
    set_.codec(dtype).decode(packed.data(), decoded_.data(), count);
    return set_.compare(weights_.data(), decoded_.data(), count).relative_error();
  }

  void* ggml_;
  const kernels::KernelSet& set_ = kernels::active_kernels();
  std::vector<float> weights_ = std::vector<float>(count);
  std::vector<float> importance_ = weights_;
  Workspace workspace_;
  /// Aligned, as the buffers of a conversion are.
  Scratch<float> decoded_{workspace_, count};
  Bytes noise_ = Bytes(2 * count);
  std::map<DType, Encoded> encoded_;
  std::vector<DType> decodable_;
};

}  // namespace

int main(int argument_count, char** arguments) {
  void* ggml = argument_count == 3 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
  if (ggml == nullptr) {
    fmt::print(stderr, "give the paths of libggml-base.so and of what gguf_decoding.py printed\n");
    return 2;
  }
  std::map<std::string, double> of_package;
  std::ifstream lines(arguments[2]);
  for (std::string type; lines >> type;) lines >> of_package[type];

  Comparison comparison(ggml);
  Speeds speeds;
  benchmark::RunSpecifiedBenchmarks(&speeds);
  comparison.print_encoders(speeds);
  comparison.print_decoders(speeds, of_package);
}
