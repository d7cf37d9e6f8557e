#pragma once

// The interface that each runtime implements for `Session`, and the helpers that the runtimes
// share.

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/output/scratch_folder.h"
#include "weightcast/session.h"

namespace weightcast::runtime {

/// A tensor that has been checked against the graph's input at the index `port`.
struct BoundInput {
  std::size_t port;
  Tensor tensor;
};

/// One runtime's side of a Session.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual SessionProperties properties() const = 0;
  virtual std::vector<Tensor> run(std::span<const BoundInput> inputs,
                                  std::span<const std::size_t> outputs) = 0;
};

struct Compilation {
  /// The graph as its file declares it, before any shapes are fixed.
  GraphInfo graph;
  /// Absent if the runtime is to read the file.
  std::optional<LoadedGraph> bytes;
  /// The shapes to fix, by the index of the input.
  std::map<std::size_t, Shape> shapes;
  std::string device;
  /// In lower case.
  std::string precision;
  std::map<std::string, std::string> settings;
  /// The compile cache's folder for exactly these bytes, or empty for no cache.
  std::filesystem::path cache;
  unsigned threads = 0;
};

/// Writes an ONNX graph and its data out, frees them, and returns the graph's path.
std::filesystem::path moved_to(const io::ScratchFolder& folder, LoadedGraph& bytes);

/// A runtime's number for an element type.
struct TypeCode {
  DType dtype;
  int code;
};

/// `code_of` and `copy_of` throw `UnsupportedError` for a type that the runtime or weightcast
/// lacks.
int code_of(DType dtype, std::span<const TypeCode> codes);

/// A copy of a runtime's tensor.
Tensor copy_of(int code, std::span<const TypeCode> codes, std::span<const std::int64_t> extents,
               const void* data);

std::unique_ptr<Backend> compile_on_onnxruntime(Compilation job, const Context& context);
std::unique_ptr<Backend> compile_on_openvino(Compilation job, const Context& context);

}  // namespace weightcast::runtime
