#pragma once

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

/// A tensor for the input at this index of the graph's list, which it is known to fit.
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
  /// As in the file.
  GraphInfo graph;
  /// Absent if the runtime is to read the file.
  std::optional<LoadedGraph> bytes;
  /// By the index of the input.
  std::map<std::size_t, Shape> shapes;
  std::string device;
  /// In lower case.
  std::string precision;
  std::map<std::string, std::string> settings;
  /// Empty, or a folder for nothing but these very bytes.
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

/// These two throw `UnsupportedError` for a type that only one side has.
int code_of(DType dtype, std::span<const TypeCode> codes);

/// A copy of a runtime's tensor.
Tensor copy_of(int code, std::span<const TypeCode> codes, std::span<const std::int64_t> extents,
               const void* data);

std::unique_ptr<Backend> compile_on_onnxruntime(Compilation job, const Context& context);
std::unique_ptr<Backend> compile_on_openvino(Compilation job, const Context& context);

}  // namespace weightcast::runtime
