#include "runtime/openvino/compile.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <tuple>

#include "core/fail.h"
#include "core/text/text.h"
#include "runtime/failure.h"

namespace weightcast::runtime::ov {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr const char* precision_key = "INFERENCE_PRECISION_HINT";

/// Left alone, a CPU computes in BF16 or F16 where it can, and quantizes the activations that meet
/// compressed weights, and the attention cache.
const Settings full_precision{{precision_key, "f32"},
                              {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"},
                              {"KV_CACHE_PRECISION", "f32"}};

Owned<Graph> read_file(Core* core, const std::filesystem::path& path) {
  return make(api().model_free, api().core_read_model, core, path_text(path).c_str(), nullptr);
}

/// Empty if there is no such property.
template <typename Get, typename... Owner>
std::string property(Get get, const std::string& key, Owner... owner) {
  char* text = nullptr;
  if (get(owner..., key.c_str(), &text) != 0) return "";
  return Owned<char>(text, api().free).get();
}

Settings available_devices(Core* core) {
  Devices list{};
  check(api().core_get_available_devices(core, &list));
  Settings devices;
  for (const char* name : std::span(list.names, list.count)) {
    devices[name] = property(api().core_get_property, "FULL_DEVICE_NAME", core, name);
  }
  api().available_devices_free(&list);
  return devices;
}

/// The names of devices are in capitals, as in "HETERO:GPU.0,CPU".
std::string in_capitals(std::string text) {
  for (char& letter : text) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return text;
}

/// Sets the defaults on the core, so that they also hold where AUTO or HETERO picks the CPU.
void set_cpu_defaults(Core* core, const Compilation& job) {
  Settings defaults;
  if (job.precision.empty() || job.precision == "f32") defaults = full_precision;
  if (job.settings.contains("EXECUTION_MODE_HINT")) defaults.clear();
  if (job.threads > 0) defaults["INFERENCE_NUM_THREADS"] = std::to_string(job.threads);
  for (const auto& [key, value] : defaults) {
    check(api().core_set_property(core, "CPU", key.c_str(), value.c_str()));
  }
}

}  // namespace

Owned<Graph> read_graph(Core* core, Compilation& job) {
  if (!job.bytes) return read_file(core, job.graph.path);
  LoadedGraph& bytes = *job.bytes;
  if (job.graph.format == "onnx" && !bytes.data.empty()) {
    // OpenVINO takes an ONNX graph's external data from files only.
    const io::ScratchFolder folder;
    return read_file(core, moved_to(folder, bytes));
  }
  Owned<Value> weights(nullptr, api().tensor_free);
  if (!bytes.data.empty()) {
    constexpr int u8 = 16;
    auto size = static_cast<std::int64_t>(bytes.data.size());
    weights = make(api().tensor_free, api().tensor_create_from_host_ptr, u8, Extents{1, &size},
                   bytes.data.data());
  }
  Owned<Graph> graph =
      make(api().model_free, api().core_read_model_from_memory_buffer, core,
           reinterpret_cast<const char*>(bytes.graph.data()), bytes.graph.size(), weights.get());
  if (job.graph.format == "onnx") job.bytes.reset();
  return graph;
}

Owned<Compiled> compile(Core* core, Graph* graph, const Compilation& job) {
  const std::string device = in_capitals(job.device);
  if (device.find("CPU") != std::string::npos || device.starts_with("AUTO")) {
    set_cpu_defaults(core, job);
  }
  Settings settings = job.settings;
  if (!job.precision.empty() && job.precision != "native") {
    settings.emplace(precision_key, job.precision);
  }
  if (!job.cache.empty()) settings["CACHE_DIR"] = path_text(job.cache);

  // The function is variadic, and reads only as many of these as it is told.
  std::array<const char*, 64> texts{};
  if (2 * settings.size() > texts.size()) {
    fail<UsageError>("OpenVINO takes at most {} options", texts.size() / 2);
  }
  std::size_t count = 0;
  for (const auto& [key, value] : settings) {
    texts[count++] = key.c_str();
    texts[count++] = value.c_str();
  }
  Compiled* compiled = nullptr;
  try {
    check(std::apply(
        [&](auto... each) {
          return api().core_compile_model(core, graph, device.c_str(), count, &compiled, each...);
        },
        texts));
  } catch (const Failure& failure) {
    const Settings devices = available_devices(core);
    if (devices.contains(device)) throw;
    std::vector<std::string> names;
    for (const auto& [name, full_name] : devices) names.push_back(name);
    fail<Failure>("{}\nThe device was {}, and OpenVINO has {}", failure.what(), quote(device),
                  fmt::join(names, ", "));
  }
  return {compiled, api().compiled_model_free};
}

SessionProperties properties_of(Core* core, Compiled* compiled, const std::string& device) {
  const auto get = [&](const std::string& key) {
    return property(api().compiled_model_get_property, key, compiled);
  };
  SessionProperties result{.runtime = "openvino",
                           .version = api().version,
                           .library = api().library.file(),
                           .device = in_capitals(device),
                           .precision = get(precision_key),
                           .devices = available_devices(core)};
  std::istringstream keys(get("SUPPORTED_PROPERTIES"));
  for (std::string key; keys >> key;) {
    if (key != "SUPPORTED_PROPERTIES") result.settings[key] = get(key);
  }
  if (result.precision.empty()) {
    // AUTO and HETERO report it among the properties of each device that they use.
    const std::string nested = get("DEVICE_PROPERTIES");
    const std::string key = fmt::format("{}:", precision_key);
    const std::size_t at = nested.find(key);
    const std::string rest =
        at == std::string::npos ? "unreported" : nested.substr(at + key.size());
    result.precision = rest.substr(0, rest.find_first_of(",}"));
  }
  return result;
}

}  // namespace weightcast::runtime::ov
