// The `Backend` that runs a graph on OpenVINO.

#include <array>
#include <deque>
#include <memory>
#include <mutex>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "runtime/openvino/compile.h"

namespace weightcast::runtime {
namespace ov {
namespace {

using enum DType;

// clang-format off
constexpr auto type_codes = std::to_array<TypeCode>({
    {BOOL, 1}, {BF16, 2}, {F16, 3}, {F32, 4}, {F64, 5}, {I8, 7}, {I16, 8}, {I32, 9}, {I64, 10},
    {U8, 16}, {U16, 17}, {U32, 18}, {U64, 19}, {F8_E4M3, 21}, {F8_E5M2, 22}, {F4, 24},
    {F8_E8M0, 25}});
// clang-format on

/// The CPU plugin of each core installs a stack for signals, and puts the one before back when it
/// is freed. So each core keeps the older ones alive, or Ctrl-C would run on freed memory.
std::shared_ptr<Core> new_core() {
  struct Link {
    std::shared_ptr<Core> older;
    Owned<Core> own = make(api().core_free, api().core_create);
  };
  static std::mutex mutex;
  static std::weak_ptr<Core> newest;
  const std::scoped_lock lock(mutex);
  const auto link = std::make_shared<Link>(Link{newest.lock()});
  const std::shared_ptr<Core> core(link, link->own.get());
  newest = core;
  return core;
}

Owned<Value> value_like(const Tensor& tensor) {
  std::vector<std::int64_t> sizes(tensor.shape().begin(), tensor.shape().end());
  return make(api().tensor_free, api().tensor_create, code_of(tensor.dtype(), type_codes),
              Extents{std::ssize(sizes), sizes.data()});
}

Tensor tensor_of(Value* value) {
  int code = 0;
  void* data = nullptr;
  Extents shape{};
  check(api().tensor_get_element_type(value, &code));
  check(api().tensor_data(value, &data));
  // OpenVINO reports a bad argument when asked for the shape of a scalar.
  if (const int status = api().tensor_get_shape(value, &shape); status != bad_argument) {
    check(status);
  }
  const std::vector<std::int64_t> extents(shape.sizes, shape.sizes + shape.rank);
  api().shape_free(&shape);
  return copy_of(code, type_codes, extents, data);
}

/// Whether a request remembers earlier runs, as a language model's does.
bool is_stateful(const Compilation& job) {
  if (job.graph.format == "onnx") return false;
  constexpr std::string_view sign = R"("ReadValue")";
  if (!job.bytes) return io::read_text(job.graph.path).find(sign) != std::string::npos;
  const std::vector<std::byte>& xml = job.bytes->graph;
  return std::string_view(reinterpret_cast<const char*>(xml.data()), xml.size()).find(sign) !=
         std::string_view::npos;
}

class Running final : public Backend {
 public:
  explicit Running(Compilation job) : job_(std::move(job)), is_stateful_(is_stateful(job_)) {
    const Owned<Graph> graph = read_graph(core_.get(), job_);
    is_input_named_ =
        known_by_name(graph.get(), job_.graph.inputs, api().model_const_input_by_name);
    is_output_named_ =
        known_by_name(graph.get(), job_.graph.outputs, api().model_const_output_by_name);
    reshape(graph.get());
    compiled_ = compile(core_.get(), graph.get(), job_);
  }

  SessionProperties properties() const override {
    return properties_of(core_.get(), compiled_.get(), job_.device);
  }

  std::vector<Tensor> run(std::span<const BoundInput> inputs,
                          std::span<const std::size_t> outputs) override {
    // The C API cannot reset a request's state.
    if (!request_ || is_stateful_) {
      request_ = make(api().infer_request_free, api().compiled_model_create_infer_request,
                      compiled_.get());
      inputs_.clear();
    }
    Request* request = request_.get();
    for (const auto& [port, tensor] : inputs) {
      void* data = nullptr;
      check(api().tensor_data(input_for(port, tensor), &data));
      tensor.read({0, tensor.elements()}, {static_cast<std::byte*>(data), tensor.bytes()},
                  workspace_);
    }
    check(api().infer_request_infer(request));
    std::vector<Tensor> tensors;
    for (const std::size_t port : outputs) {
      const Owned<Value> value =
          is_output_named_[port]
              ? make(api().tensor_free, api().infer_request_get_tensor, request,
                     job_.graph.outputs[port].name.c_str())
              : make(api().tensor_free, api().infer_request_get_output_tensor_by_index, request,
                     place_of(port));
      tensors.push_back(tensor_of(value.get()));
    }
    return tensors;
  }

 private:
  struct Input {
    Shape shape;
    Owned<Value> value;
  };

  /// The request keeps its input for as long as the shape stays.
  Value* input_for(std::size_t port, const Tensor& tensor) {
    const auto kept = inputs_.find(port);
    if (kept != inputs_.end() && kept->second.shape == tensor.shape()) {
      return kept->second.value.get();
    }
    Owned<Value> value = value_like(tensor);
    check(is_input_named_[port]
              ? api().infer_request_set_tensor(request_.get(), input_name(port), value.get())
              : api().infer_request_set_input_tensor_by_index(request_.get(), place_of(port),
                                                              value.get()));
    return inputs_.insert_or_assign(port, Input{tensor.shape(), std::move(value)})
        .first->second.value.get();
  }

  static std::vector<bool> known_by_name(Graph* graph, const std::vector<weightcast::Port>& ports,
                                         int (*find)(Graph*, const char*, Port**)) {
    std::vector<bool> known;
    for (const weightcast::Port& each : ports) {
      Port* port = nullptr;
      known.push_back(find(graph, each.name.c_str(), &port) == 0);
      if (known.back()) api().output_const_port_free(port);
    }
    return known;
  }

  const char* input_name(std::size_t port) const { return job_.graph.inputs[port].name.c_str(); }

  /// The index of a port that OpenVINO does not know by name. Only an IR's ports keep the file's
  /// order.
  std::size_t place_of(std::size_t port) const {
    if (job_.graph.format != "onnx") return port;
    fail<UnsupportedError>(
        "OpenVINO has made a constant of an input with a default, or dropped a port; use "
        "--runtime onnxruntime");
  }

  void reshape(Graph* graph) const {
    std::deque<std::vector<Interval>> sizes;
    std::vector<PartialShape> shapes;
    std::vector<const char*> names;
    std::vector<std::size_t> places;
    for (const auto& [port, shape] : job_.shapes) {
      if (shape.empty() && job_.graph.inputs[port].shape) continue;
      std::vector<Interval>& intervals = sizes.emplace_back();
      for (const std::uint64_t size : shape) {
        intervals.push_back({static_cast<std::int64_t>(size), static_cast<std::int64_t>(size)});
      }
      shapes.push_back({{std::ssize(shape), std::ssize(shape)}, intervals.data()});
      names.push_back(input_name(port));
      places.push_back(port);
    }
    if (shapes.empty()) return;
    check(job_.graph.format == "onnx"
              ? api().model_reshape(graph, names.data(), shapes.data(), shapes.size())
              : api().model_reshape_by_port_indexes(graph, places.data(), shapes.data(),
                                                    shapes.size()));
  }

  Compilation job_;
  bool is_stateful_;
  std::vector<bool> is_input_named_;
  std::vector<bool> is_output_named_;
  std::shared_ptr<Core> core_ = new_core();
  Owned<Compiled> compiled_{nullptr, api().compiled_model_free};
  Owned<Request> request_{nullptr, api().infer_request_free};
  std::map<std::size_t, Input> inputs_;
  Workspace workspace_;
};

}  // namespace
}  // namespace ov

std::unique_ptr<Backend> compile_on_openvino(Compilation job, const Context& /*context*/) {
  return std::make_unique<ov::Running>(std::move(job));
}

}  // namespace weightcast::runtime
