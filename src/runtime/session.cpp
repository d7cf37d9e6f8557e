// The public `Session`: picks a runtime and a compile cache, and checks the inputs of each run.

#include "weightcast/session.h"

#include <algorithm>
#include <array>

#include "convert/load_graph.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "hub/address.h"
#include "hub/digest.h"
#include "io/disk.h"
#include "runtime/failure.h"
#include "runtime/ports.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

struct Runtime {
  std::string_view name;
  std::string_view own_format;
  std::unique_ptr<runtime::Backend> (*compile)(runtime::Compilation, const Context&);
};

constexpr auto runtimes = std::to_array<Runtime>({
    {"onnxruntime", "onnx", runtime::compile_on_onnxruntime},
    {"openvino", "openvino", runtime::compile_on_openvino},
});

/// The settings by which runtimes and providers keep compiled graphs. Several of them look a graph
/// up by its path or its structure, and so would serve the weights that it once had.
constexpr auto cache_settings = std::to_array<std::string_view>(
    {"CACHE_DIR", "CACHE_PATH", "cache_dir", "trt_engine_cache_path", "nv_runtime_cache_path",
     "ModelCacheDirectory", "migraphx_model_cache_dir"});

const Runtime& find_runtime(const std::string& name, const GraphInfo& graph) {
  for (const Runtime& each : runtimes) {
    if (name.empty() ? each.own_format == graph.format : each.name == lowercase(name)) return each;
  }
  fail_choice(name, {"onnxruntime", "openvino"},
              "there is no runtime {}; use onnxruntime or openvino", quote(name));
}

std::string checked_precision(const std::string& text) {
  const std::optional<DType> dtype = find_dtype(text);
  std::string name = lowercase(dtype ? name_of(*dtype) : text);
  for (const std::string_view known : {"", "f32", "f16", "bf16", "native"}) {
    if (name == known) return name;
  }
  fail_choice(text, {"f32", "f16", "bf16", "native"},
              "there is no precision {}; use f32, f16, bf16 or native", quote(text));
}

fs::path take_cache_root(const SessionOptions& options, runtime::Compilation& job) {
  fs::path root = options.compile_cache;
  for (const std::string_view key : cache_settings) {
    const auto setting = job.settings.extract(std::string(key));
    if (setting) root = path_from_text(setting.mapped());
  }
  return root;
}

std::string hash_of(const LoadedGraph& graph) {
  hub::Digest digest = hub::Digest::lfs();
  for (const auto* bytes : {&graph.graph, &graph.data}) {
    digest.add({reinterpret_cast<const char*>(bytes->data()), bytes->size()});
  }
  return digest.finish();
}

std::string tensor_lines(const Model& tensors) {
  std::string lines;
  for (const NamedTensor& entry : tensors.tensors()) {
    lines += fmt::format("\n  {}: {} {}", printable(entry.name), name_of(entry.tensor.dtype()),
                         shape_text(entry.tensor.shape()));
  }
  return lines;
}

}  // namespace

Session::Session(const Model& graphs, std::string_view part, const SessionOptions& options,
                 const Context& context)
    : graph_(runtime::find_graph(graphs, part)) {
  if (checked_precision(options.precision) == "f32" &&
      find_runtime(options.runtime, graph_).name == "onnxruntime" &&
      info_in_f32(graphs, graph_.part)) {
    fail<UsageError>(
        "{} computes in 16 bits, and ONNX Runtime cannot be told to use f32; run on --runtime "
        "openvino, or leave out --precision",
        path_label(graph_.path));
  }
  const bool has_file =
      !is_refilled(graphs, graph_.part) && !hub::has_scheme(path_text(graph_.path));
  compile([&] { return load_graph(graphs, graph_.part, context); }, has_file, options, context);
}

Session::Session(LoadedGraph graph, const SessionOptions& options, const Context& context)
    : graph_(graph.info) {
  compile([&] { return std::move(graph); }, false, options, context);
}

void Session::compile(const std::function<LoadedGraph()>& load, bool has_file,
                      const SessionOptions& options, const Context& context) {
  const Runtime& chosen = find_runtime(options.runtime, graph_);
  runtime::Compilation job{.graph = graph_,
                           .device = options.device,
                           .precision = checked_precision(options.precision),
                           .settings = options.settings,
                           .threads = context.threads};
  located(path_label(graph_.path), [&] {
    for (const auto& [name, shape] : options.shapes) {
      const std::size_t index = runtime::input_index(graph_, name);
      runtime::make_static(graph_.inputs[index], shape);
      job.shapes[index] = shape;
    }
  });

  const fs::path cache_root = take_cache_root(options, job);
  // With a cache, the bytes that are hashed must be the very ones that are compiled.
  if (!has_file || !cache_root.empty()) {
    job.bytes = load();
    for (const std::string& note : job.bytes->notes) context.warn(note);
    if (!cache_root.empty()) {
      job.cache = cache_root / hash_of(*job.bytes);
      io::make_folders(job.cache);
    }
  }
  context.throw_if_cancelled();
  backend_ =
      located(path_label(graph_.path), [&] { return chosen.compile(std::move(job), context); });
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

SessionProperties Session::properties() const { return backend_->properties(); }

Model Session::run(const Model& inputs, const std::vector<std::string>& outputs) try {
  const std::vector<runtime::BoundInput> bound = runtime::bind_inputs(graph_, inputs);
  std::vector<std::string> names = outputs;
  for (const Port& port : graph_.outputs) {
    if (outputs.empty() && runtime::is_tensor(port) && std::ranges::count(names, port.name) == 0) {
      names.push_back(port.name);
    }
  }
  if (names.empty()) {
    fail<UnsupportedError>("no output has a type that weightcast can hold:{}",
                           runtime::port_lines(graph_.outputs));
  }
  std::vector<std::size_t> ports;
  for (const std::string& name : names) {
    const Port& port = graph_.outputs[ports.emplace_back(runtime::output_index(graph_, name))];
    if (runtime::is_tensor(port)) continue;
    fail<UnsupportedError>("output {} is {}, which weightcast cannot hold", quote(name), port.type);
  }

  std::vector<Tensor> tensors;
  try {
    tensors = backend_->run(bound, ports);
  } catch (const runtime::Failure& failure) {
    // Most often two inputs disagree about a dimension that the graph leaves open.
    fail<runtime::Failure>("{}\nThe inputs were:{}\nThe graph expects:{}", failure.what(),
                           tensor_lines(inputs), runtime::port_lines(graph_.inputs));
  }
  Model result;
  for (std::size_t i = 0; i < names.size(); ++i) result.add(names[i], tensors[i]);
  return result;
} catch (Error& error) {
  error.locate(path_label(graph_.path));
  throw;
}

}  // namespace weightcast
