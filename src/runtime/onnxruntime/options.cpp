#include "runtime/onnxruntime/options.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::runtime::ort {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr std::string_view provider_suffix = "ExecutionProvider";

/// A provider that needs more than its name and its options as text.
struct Provider {
  std::string_view name;
  /// What `append_provider` calls it; empty if it has functions of its own, at these positions.
  std::string_view short_name{};
  int create = 0, update = 0, append = 0, release = 0;
  std::string_view cache_setting{};
  std::string_view cache_switch{};
};

constexpr auto providers = std::to_array<Provider>({
    {"CUDA", "", 205, 206, 204, 208},
    {"Tensorrt", "", 171, 172, 170, 174, "trt_engine_cache_path", "trt_engine_cache_enable"},
    {"ROCM", "", 255, 256, 153, 258},
    {"CANN", "", 221, 222, 220, 224},
    {"Dnnl", "", 240, 241, 239, 243},
    {.name = "OpenVINO", .short_name = "OpenVINO", .cache_setting = "cache_dir"},
    {.name = "CoreML", .short_name = "CoreML", .cache_setting = "ModelCacheDirectory"},
    {.name = "MIGraphX", .short_name = "MIGraphX", .cache_setting = "migraphx_model_cache_dir"},
    {.name = "NvTensorRTRTX",
     .short_name = "NvTensorRtRtx",
     .cache_setting = "nv_runtime_cache_path"},
    {"Xnnpack", "XNNPACK"},
    {"Dml", "DML"},
    {"WebGpu", "WebGPU"},
    {"Azure", "AZURE"},
});

struct Choice {
  std::string_view key;
  std::string_view value;
  void (*set)(SessionOptions*);
};

/// The session options that have functions of their own, under Python's names.
constexpr auto choices = std::to_array<Choice>({
    {"graph_optimization_level", "disable",
     [](SessionOptions* to) { set_optimization_level(to, 0); }},
    {"graph_optimization_level", "basic",
     [](SessionOptions* to) { set_optimization_level(to, 1); }},
    {"graph_optimization_level", "extended",
     [](SessionOptions* to) { set_optimization_level(to, 2); }},
    {"graph_optimization_level", "all", [](SessionOptions* to) { set_optimization_level(to, 99); }},
    {"execution_mode", "sequential", [](SessionOptions* to) { set_execution_mode(to, 0); }},
    {"execution_mode", "parallel", [](SessionOptions* to) { set_execution_mode(to, 1); }},
    {"enable_mem_pattern", "true", [](SessionOptions*) {}},
    {"enable_mem_pattern", "false", [](SessionOptions* to) { disable_memory_pattern(to); }},
    {"enable_cpu_mem_arena", "true", [](SessionOptions*) {}},
    {"enable_cpu_mem_arena", "false", [](SessionOptions* to) { disable_memory_arena(to); }},
});

int thread_count(const std::string& key, const std::string& text) {
  constexpr int most = 1024;
  int count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0 || count > most) {
    fail<UsageError>("{} takes a number from 0 to {}, not {}", key, most, quote(text));
  }
  return count;
}

/// False if the key is not a session's, and so must be the provider's.
bool set_session_option(SessionOptions* options, const std::string& key, const std::string& value) {
  if (key == "intra_op_num_threads") {
    set_intra_op_threads(options, thread_count(key, value));
  } else if (key == "inter_op_num_threads") {
    set_inter_op_threads(options, thread_count(key, value));
  } else if (key.find('.') != std::string::npos) {
    // ONNX Runtime takes any word but "1" for no, and does not say so.
    const std::string word = lowercase(value);
    add_config_entry(options, key.c_str(),
                     word == "true"    ? "1"
                     : word == "false" ? "0"
                                       : value.c_str());
  } else {
    std::vector<std::string_view> values;
    for (const Choice& choice : choices) {
      if (choice.key != key) continue;
      values.push_back(choice.value);
      if (choice.value != lowercase(value)) continue;
      choice.set(options);
      return true;
    }
    if (values.empty()) return false;
    fail<UsageError>("{} takes {}, not {}", key, fmt::join(values, ", "), quote(value));
  }
  return true;
}

Settings available_devices() {
  char** names = nullptr;
  int count = 0;
  available_providers(&names, &count);
  Settings devices;
  for (const std::string_view name : std::span(names, static_cast<std::size_t>(count))) {
    devices.emplace(name.substr(0, name.rfind(provider_suffix)), name);
  }
  release_available_providers(names, count);
  return devices;
}

std::string find_device(std::string_view wanted, const Settings& devices) {
  std::vector<std::string> names;
  for (const auto& [name, full_name] : devices) {
    if (lowercase(wanted) == lowercase(name) || lowercase(wanted) == lowercase(full_name)) {
      return name;
    }
    names.push_back(name);
  }
  fail<UsageError>(
      "this build of ONNX Runtime has no device {}, only {}; others come with packages such as "
      "onnxruntime-gpu",
      quote(wanted), fmt::join(names, ", "));
}

void append(SessionOptions* options, const Provider& provider, const Settings& settings) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  if (!provider.short_name.empty()) {
    append_provider(options, std::string(provider.short_name).c_str(), keys.data(), values.data(),
                    keys.size());
    return;
  }
  const auto own =
      make<ProviderOptions>({provider.release}, Function<ProviderOptions**>{provider.create});
  Function<ProviderOptions*, Texts, Texts, std::size_t>{provider.update}(
      own.get(), keys.data(), values.data(), keys.size());
  Function<SessionOptions*, ProviderOptions*>{provider.append}(options, own.get());
}

/// ONNX Runtime fixes dimensions by their names, so one without a name stays open to it.
void fix_shapes(SessionOptions* options, const Compilation& job) {
  std::map<std::string, std::uint64_t> sizes;
  for (const auto& [index, shape] : job.shapes) {
    const auto& declared = job.graph.inputs[index].shape;
    for (std::size_t axis = 0; declared && axis < shape.size(); ++axis) {
      const Dimension& dimension = (*declared)[axis];
      if (dimension.size || dimension.name.empty()) continue;
      const std::uint64_t size = sizes.emplace(dimension.name, shape[axis]).first->second;
      if (size == shape[axis]) continue;
      fail<UsageError>("the dimension {} cannot be fixed at both {} and {}", quote(dimension.name),
                       size, shape[axis]);
    }
  }
  for (const auto& [name, size] : sizes) {
    fix_dimension(options, name.c_str(), static_cast<std::int64_t>(size));
  }
}

/// ONNX Runtime computes in the graph's own types, so this only turns off two lossy shortcuts.
void set_precision(const Compilation& job, SessionProperties& chosen) {
  if (job.precision == "f16" || job.precision == "bf16") {
    fail<UsageError>(
        "ONNX Runtime computes in the graph's own types, so it cannot be told to use {}; run on "
        "--runtime openvino, or use a graph exported in that type",
        job.precision);
  }
  chosen.precision = "as in the graph";
  if (job.precision == "native" || (job.precision.empty() && chosen.device != "CPU")) return;
  // By default, ONNX Runtime would compute the products with dequantized weights in int8.
  chosen.settings.emplace("session.qdq_matmulnbits_accuracy_level", "1");
  if (chosen.device == "CUDA") chosen.settings.emplace("use_tf32", "0");
}

}  // namespace

SessionProperties configure(SessionOptions* options, const Compilation& job,
                            const Context& context) {
  SessionProperties chosen{.runtime = "onnxruntime",
                           .version = library().version,
                           .library = library().file,
                           .settings = job.settings,
                           .devices = available_devices()};
  const std::size_t colon = job.device.find(':');
  chosen.device = find_device(job.device.substr(0, colon), chosen.devices);
  const auto* listed = std::ranges::find(providers, chosen.device, &Provider::name);
  const Provider provider =
      listed != providers.end() ? *listed : Provider{chosen.device, chosen.device};

  Settings& settings = chosen.settings;
  if (colon != std::string::npos) settings["device_id"] = job.device.substr(colon + 1);
  if (job.threads > 0) settings.emplace("intra_op_num_threads", std::to_string(job.threads));
  set_precision(job, chosen);
  if (!job.cache.empty() && provider.cache_setting.empty()) {
    context.warn(fmt::format("ONNX Runtime keeps no compile cache for {}", provider.name));
  } else if (!job.cache.empty()) {
    settings.emplace(provider.cache_setting, path_text(job.cache));
    if (!provider.cache_switch.empty()) settings.emplace(provider.cache_switch, "1");
  }

  Settings for_provider;
  for (const auto& [key, value] : settings) {
    if (!set_session_option(options, key, value)) for_provider.emplace(key, value);
  }
  if (chosen.device != "CPU") {
    append(options, provider, for_provider);
  } else if (!for_provider.empty()) {
    fail<UsageError>(
        "ONNX Runtime has no option {} on CPU; it has graph_optimization_level, execution_mode, "
        "intra_op_num_threads, inter_op_num_threads, enable_mem_pattern, enable_cpu_mem_arena, and "
        "keys with a dot such as session.disable_prepacking",
        quote(for_provider.begin()->first));
  }
  fix_shapes(options, job);
  return chosen;
}

}  // namespace weightcast::runtime::ort
