// The `Backend` that compiles and runs a graph on ONNX Runtime.

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "runtime/failure.h"
#include "runtime/onnxruntime/options.h"

namespace weightcast::runtime {
namespace ort {
namespace {

using enum DType;

// clang-format off
/// ONNX Runtime's numbers for types. They are ONNX's own, except that of F8_E8M0.
constexpr auto type_codes = std::to_array<TypeCode>({
    {F32, 1}, {U8, 2}, {I8, 3}, {U16, 4}, {I16, 5}, {I32, 6}, {I64, 7}, {BOOL, 9}, {F16, 10},
    {F64, 11}, {U32, 12}, {U64, 13}, {BF16, 16}, {F8_E4M3, 17}, {F8_E4M3FNUZ, 18}, {F8_E5M2, 19},
    {F8_E5M2FNUZ, 20}, {F4, 23}, {F8_E8M0, 26}});
// clang-format on

Tensor tensor_of(Value* value) {
  const auto about = make<TensorInfo>(release_tensor_info, tensor_info, value);
  int code = 0;
  std::size_t axes = 0;
  void* data = nullptr;
  element_type(about.get(), &code);
  rank(about.get(), &axes);
  std::vector<std::int64_t> extents(axes);
  dimensions(about.get(), extents.data(), axes);
  tensor_data(value, &data);
  return copy_of(code, type_codes, extents, data);
}

Owned<Session> create_from(const std::filesystem::path& path, SessionOptions* options) {
  return make<Session>(release_session, create_session, library().environment, path.c_str(),
                       options);
}

Owned<Session> create_from(const std::vector<std::byte>& graph, SessionOptions* options) {
  return make<Session>(release_session, create_session_from_array, library().environment,
                       graph.data(), graph.size(), options);
}

/// Creates a session with its external data in memory, or returns null where that cannot work. ONNX
/// Runtime takes no tensor above 2 GiB that way, and looks for the tensors of subgraphs in the
/// working folder, where a file of that name would hold the old weights.
Owned<Session> try_with_data(LoadedGraph& bytes, SessionOptions* options) {
  if (io::exists(path_from_text(bytes.data_name))) return {nullptr, release_session};
  const auto with_data =
      make<SessionOptions>(release_session_options, clone_session_options, options);
  const char* name = bytes.data_name.c_str();
  char* data = reinterpret_cast<char*>(bytes.data.data());
  const std::size_t size = bytes.data.size();
  add_files_in_memory(with_data.get(), &name, &data, &size, 1);
  try {
    return create_from(bytes.graph, with_data.get());
  } catch (const Failure&) {
    return {nullptr, release_session};
  }
}

Owned<Session> create_for(Compilation& job, SessionOptions* options) {
  if (!job.bytes) return create_from(job.graph.path, options);
  if (job.bytes->data.empty()) return create_from(job.bytes->graph, options);
  if (Owned<Session> session = try_with_data(*job.bytes, options)) return session;
  const io::ScratchFolder folder;
  return create_from(moved_to(folder, *job.bytes), options);
}

class Running final : public Backend {
 public:
  Running(Compilation job, const Context& context) : job_(std::move(job)) {
    const auto options = make<SessionOptions>(release_session_options, create_session_options);
    properties_ = configure(options.get(), job_, context);
    session_ = create_for(job_, options.get());
    // ONNX Runtime copies the bytes, unless a key like "session.use_..._directly" makes it borrow
    // them.
    const auto borrows = [](const auto& setting) { return setting.first.ends_with("_directly"); };
    if (std::ranges::none_of(job_.settings, borrows)) job_.bytes.reset();
  }

  SessionProperties properties() const override { return properties_; }

  std::vector<Tensor> run(std::span<const BoundInput> inputs,
                          std::span<const std::size_t> outputs) override {
    std::vector<std::vector<std::byte>> buffers;
    std::vector<Owned<Value>> owned;
    std::vector<const char*> input_names;
    std::vector<Value*> input_values;
    for (const auto& [port, tensor] : inputs) {
      std::vector<std::byte>& bytes = buffers.emplace_back(tensor.read_all());
      const std::vector<std::int64_t> extents(tensor.shape().begin(), tensor.shape().end());
      owned.push_back(make<Value>(release_value, wrap_tensor, memory_.get(), bytes.data(),
                                  bytes.size(), extents.data(), extents.size(),
                                  code_of(tensor.dtype(), type_codes)));
      input_names.push_back(job_.graph.inputs[port].name.c_str());
      input_values.push_back(owned.back().get());
    }
    std::vector<const char*> output_names;
    for (const std::size_t port : outputs) {
      output_names.push_back(job_.graph.outputs[port].name.c_str());
    }
    std::vector<Value*> output_values(outputs.size());

    ort::run(session_.get(), nullptr, input_names.data(), input_values.data(), inputs.size(),
             output_names.data(), outputs.size(), output_values.data());

    for (Value* value : output_values) owned.emplace_back(value, release_value);
    std::vector<Tensor> tensors;
    for (Value* value : output_values) tensors.push_back(tensor_of(value));
    return tensors;
  }

 private:
  Compilation job_;
  SessionProperties properties_;
  Owned<MemoryInfo> memory_ = make<MemoryInfo>(release_memory_info, create_cpu_memory_info, 0, 0);
  Owned<Session> session_{nullptr, release_session};
};

}  // namespace
}  // namespace ort

std::unique_ptr<Backend> compile_on_onnxruntime(Compilation job, const Context& context) {
  if (job.graph.format != "onnx") {
    fail<UsageError>("ONNX Runtime cannot run OpenVINO's format; use --runtime openvino");
  }
  return std::make_unique<ort::Running>(std::move(job), context);
}

}  // namespace weightcast::runtime
