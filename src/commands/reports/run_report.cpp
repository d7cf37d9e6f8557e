#include "commands/reports/run_report.h"

#include <cmath>

#include "commands/reports/text.h"
#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "kernels/numbers.h"

namespace weightcast::commands {
namespace {

double quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto at = [&](double index) { return sorted[static_cast<std::size_t>(index)]; };
  return std::lerp(at(std::floor(place)), at(std::ceil(place)), place - std::floor(place));
}

std::string milliseconds(double seconds) {
  return seconds < 1 ? fmt::format("{:.3g} ms", 1000 * seconds) : duration_text(seconds);
}

std::string first_values(const Tensor& tensor) {
  constexpr std::uint64_t most = 6;
  if (!kernels::is_decodable(tensor.dtype()) || info(tensor.dtype()).block_elements > 1) return "";
  const std::uint64_t count = std::min(most, tensor.elements());
  std::vector<std::byte> bytes(byte_size(tensor.dtype(), count));
  Workspace workspace;
  tensor.read({0, count}, bytes, workspace);
  std::vector<double> values(count);
  kernels::decode(tensor.dtype(), bytes.data(), values);
  const bool is_whole = info(tensor.dtype()).kind == Kind::integer;
  return fmt::format(fmt::runtime(is_whole ? "{:.0f}{}" : "{:.5g}{}"), fmt::join(values, " "),
                     count < tensor.elements() ? " ..." : "");
}

std::string section(std::string_view heading, const std::map<std::string, std::string>& rows) {
  Table table("<<");
  for (const auto& [key, value] : rows) table.add({"  " + key, value});
  return fmt::format("{}\n{}\n", heading, table.text());
}

std::string properties_text(const RunReport& report) {
  std::map<std::string, std::string> inputs;
  for (const Port& port : report.graph.inputs) inputs[port.name] = to_text(port);
  return section("devices", report.properties.devices) +
         section("settings", report.properties.settings) + section("inputs", inputs);
}

}  // namespace

std::string runtime_text(const SessionProperties& properties) {
  return fmt::format("{} {}, {}, precision {}", properties.runtime, properties.version,
                     properties.device, properties.precision);
}

std::string RunReport::text() const {
  std::string result = with_properties ? properties_text(*this) : "";
  Table summary("<<");
  summary.add({"runtime", runtime_text(properties)});
  if (with_properties) summary.add({"library", properties.library});
  summary.add({"load", milliseconds(load_seconds)});
  if (outputs) {
    Table table("<<<<");
    for (const NamedTensor& output : outputs->tensors()) {
      table.add({output.name, std::string(name_of(output.tensor.dtype())),
                 shape_text(output.tensor.shape()), first_values(output.tensor)});
    }
    result += table.text() + "\n";
    summary.add({"first run", milliseconds(first_seconds)});
  }
  if (!repeat_seconds.empty()) {
    const auto at = [&](double share) { return milliseconds(quantile(repeat_seconds, share)); };
    summary.add({"latency", fmt::format("median {}, least {}, 90% within {}, of {}", at(0.5), at(0),
                                        at(0.9), counted(repeat_seconds.size(), "run"))});
  }
  for (const std::string& file : written) summary.add({"wrote", file});
  return result + summary.text();
}

std::string RunReport::json() const {
  Json document{{"graph", path_text(graph.path)},    {"runtime", properties.runtime},
                {"version", properties.version},     {"device", properties.device},
                {"precision", properties.precision}, {"load_seconds", load_seconds}};
  if (with_properties) {
    document["library"] = properties.library;
    document["settings"] = properties.settings;
    document["devices"] = properties.devices;
    for (const Port& port : graph.inputs) document["inputs"][port.name] = to_text(port);
  }
  if (outputs) {
    for (const NamedTensor& output : outputs->tensors()) {
      document["outputs"].push_back({{"name", output.name},
                                     {"dtype", name_of(output.tensor.dtype())},
                                     {"shape", output.tensor.shape()}});
    }
    document["first_run_seconds"] = first_seconds;
    document["files"] = written;
  }
  if (!repeat_seconds.empty()) {
    document["latency"] = {{"runs", repeat_seconds.size()},
                           {"min_seconds", quantile(repeat_seconds, 0)},
                           {"median_seconds", quantile(repeat_seconds, 0.5)},
                           {"p90_seconds", quantile(repeat_seconds, 0.9)}};
  }
  return dump_json(document, 2);
}

}  // namespace weightcast::commands
