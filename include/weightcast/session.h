#pragma once

// Running a graph on ONNX Runtime or OpenVINO, which are loaded when first needed:
//
//   Session session(open_graphs("model.onnx"));
//   Model outputs = session.run(open("inputs.npz"));

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/graph.h"

namespace weightcast {

struct SessionOptions {
  /// "onnxruntime" or "openvino". Empty takes the one whose format the graph has.
  std::string runtime{};
  /// An execution provider such as "CUDA" or "CUDA:1", or an OpenVINO device such as "GPU.0".
  std::string device = "CPU";
  /// "f32", "f16", "bf16", or "native" for the runtime's choice. Empty is F32 on a CPU, and native
  /// elsewhere.
  std::string precision{};
  /// Inputs to make static before compiling.
  std::map<std::string, Shape> shapes{};
  /// OpenVINO's properties, or ONNX Runtime's session and provider options.
  std::map<std::string, std::string> settings{};
  /// Where compiled graphs are kept, each under a hash of the graph and its weights.
  std::filesystem::path compile_cache{};
};

/// What a session runs on.
struct SessionProperties {
  std::string runtime;
  std::string version;
  std::string library;
  std::string device;
  std::string precision;
  /// On OpenVINO, all that the compiled model reports; on ONNX Runtime, all that was set.
  std::map<std::string, std::string> settings;
  /// The full name of each device that the runtime has.
  std::map<std::string, std::string> devices;
};

namespace runtime {
class Backend;
}  // namespace runtime

/// A compiled graph, for one thread at a time.
class Session {
 public:
  /// Compiles one part of `graphs`, with whatever has replaced its weights. The context's threads
  /// are the runtime's.
  explicit Session(const Model& graphs, std::string_view part = {},
                   const SessionOptions& options = {}, const Context& context = {});
  /// Compiles a graph that is in memory.
  explicit Session(LoadedGraph graph, const SessionOptions& options = {},
                   const Context& context = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The graph's inputs have the shapes that the options fixed.
  const GraphInfo& graph() const { return graph_; }

  SessionProperties properties() const;

  /// Binds inputs by name, and returns the named outputs in memory: by default, all whose type is a
  /// `DType`. No state is kept from one run to the next. Throws `UsageError`, with what the graph
  /// expects, for a wrong name, type or shape.
  Model run(const Model& inputs, const std::vector<std::string>& outputs = {});

 private:
  void compile(const std::function<LoadedGraph()>& load, bool has_file,
               const SessionOptions& options, const Context& context);

  GraphInfo graph_;
  std::unique_ptr<runtime::Backend> backend_;
};

}  // namespace weightcast
