// `weightcast run`: runs a graph on inputs from files, times it, and writes its outputs.

#include <algorithm>
#include <chrono>
#include <set>

#include "commands/graph_inputs.h"
#include "commands/option_table.h"
#include "commands/option_values.h"
#include "commands/reports/run_report.h"
#include "commands/verb_table.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "runtime/ports.h"

namespace weightcast::commands {
namespace {

/// The value of --input or --output, which is [NAME=]FILE.
struct Binding {
  std::string name;
  std::filesystem::path file;
};

/// A port's name and a path may both hold "=", so a split that names a real port is tried first.
Binding parse_binding(const std::string& text, const std::vector<Port>& ports) {
  const std::size_t first = text.find('=');
  const auto split_at = [&](std::size_t at) {
    return Binding{text.substr(0, at), path_from_text(text.substr(at + 1))};
  };
  for (std::size_t at = first; at != std::string::npos; at = text.find('=', at + 1)) {
    if (runtime::find_port(ports, text.substr(0, at)) != nullptr) return split_at(at);
  }
  const std::filesystem::path whole = path_from_text(text);
  const bool is_a_path = first == std::string::npos || io::exists(whole) ||
                         (path_text(whole.filename()).find('=') == std::string::npos &&
                          io::is_folder(whole.parent_path()));
  return is_a_path ? Binding{"", whole} : split_at(first);
}

/// Cuts NAME=SHAPE at the last "=", since a port's name may have its own.
Fields::Pair parse_named_shape(std::string_view usage, std::string_view text) {
  const std::size_t equals = text.rfind('=');
  if (equals == text.npos) fail<UsageError>("expected {}, not {}", usage, quote(text));
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

template <typename Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct RunRequest final : Request {
  std::filesystem::path source;
  std::string file_name;
  Words input_files;
  Words output_files;
  unsigned repeats = 0;
  bool properties = false;
  bool force = false;
  GraphInputs opener;

  void describe(Fields& fields) override {
    constexpr unsigned most_repeats = 10'000'000;
    fields.option({"source", "GRAPH"},
                  "An .onnx or .xml file, an exported folder, or hf://owner/name[/path]", source);
    fields.option({"file_name", "--file NAME"},
                  "The graph to take from a folder, by its path or its part", file_name);
    fields.option("--input [NAME=]FILE", "One input, or a file of inputs under their names",
                  input_files);
    fields.option("--output [NAME=]FILE", "Where to write one output, or all of them",
                  output_files);
    fields.pairs({"shapes", "--shape NAME=SHAPE"}, "Make an input static, as in input_ids=1x128",
                 parse_named_shape, [this](const Fields::Pair& named) {
                   opener.session.shapes[named.first] = parse_shape("--shape", named.second);
                 });
    fields.count("--repeat N", "Run N times more, and show the latency", most_repeats, repeats);
    fields.option("--properties", "Show the settings, the precision and the devices", properties);
    fields.option("--force", "Replace existing output files", force);
    fields.examples = {"run mnist.onnx --input digit.npy",
                       "run unet/ --input in.npz --output out.npz --weights tuned.safetensors",
                       "run model.xml --input ids=ids.npy --shape ids=1x128 --repeat 100"};
    opener.describe(fields);
  }

  Outcome run(const Job& job) override {
    const Model graphs = opener.open(source, file_name, job);
    const GraphInfo graph = runtime::find_graph(graphs, {});
    const bool runs = !properties || !input_files.empty() || !output_files.empty() || repeats > 0;

    // Compiling can take minutes, so whatever can be refused is refused before it.
    const Model inputs = read_inputs(graph, job);
    const std::vector<Binding> destinations = checked_destinations(graph, job);
    if (runs) located(path_label(graph.path), [&] { runtime::bind_inputs(graph, inputs); });

    std::unique_ptr<Session> session;
    const double seconds =
        seconds_for([&] { session = std::make_unique<Session>(graphs, "", opener.session, job); });
    RunReport report{session->graph(), session->properties(), properties, seconds};
    if (runs) {
      const std::vector<std::string> wanted = wanted_outputs(graph, destinations, job);
      Model outputs;
      report.first_seconds = seconds_for([&] { outputs = session->run(inputs, wanted); });
      for (unsigned i = 0; i < repeats; ++i) {
        job.throw_if_cancelled();
        report.repeat_seconds.push_back(
            seconds_for([&] { outputs = session->run(inputs, wanted); }));
      }
      job.throw_if_cancelled();
      std::ranges::sort(report.repeat_seconds);
      report.written = write(outputs, graph, destinations, job);
      report.outputs = outputs;
    }
    const bool is_shown = !job.is_quiet || properties || repeats > 0 || destinations.empty();
    return {.report = job.wants_json ? report.json()
                      : is_shown     ? report.text()
                                     : "",
            .has_delivered = !report.written.empty()};
  }

  Model read_inputs(const GraphInfo& graph, const Job& job) const {
    OpenOptions as_stored = for_another_file(opener.reading);
    as_stored.raw = true;
    std::vector<std::string> required;
    for (const Port& port : graph.inputs) {
      if (!port.is_optional) required.push_back(port.name);
    }
    Model inputs;
    for (const std::string& text : input_files) {
      const auto [given, file] = parse_binding(text, graph.inputs);
      const Model stored = open(file, as_stored, job);
      const std::size_t count = stored.tensors().size();
      if (!given.empty() && count != 1) {
        fail<UsageError>(
            "{} holds {}, and input {} takes one; without NAME=, each binds by its name",
            path_label(file), counted(count, "tensor"), quote(given));
      }
      for (const NamedTensor& entry : stored.tensors()) {
        std::string name = given.empty() ? entry.name : given;
        if (given.empty() && count == 1 && runtime::find_port(graph.inputs, name) == nullptr) {
          if (required.size() != 1) {
            fail<UsageError>("say which input {} is, with NAME= before it; the graph has:{}",
                             path_label(file), runtime::port_lines(graph.inputs));
          }
          name = required.front();
        }
        if (inputs.find(name) != nullptr) fail<UsageError>("input {} is given twice", quote(name));
        // The input is read into memory now, so that no run's time includes reading a file.
        const Tensor& tensor = entry.tensor;
        inputs.add(name, Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.read_all()));
      }
    }
    return inputs;
  }

  Plan plan_for(const Model& tensors, const Binding& destination, const Job& job) const {
    return plan(tensors, destination.file, {.layout = "keep", .force = force}, job);
  }

  std::vector<Binding> checked_destinations(const GraphInfo& graph, const Job& job) const {
    Model stand_in;
    stand_in.add("output", Tensor::from_bytes(DType::F32, {1}, std::vector<std::byte>(4)));
    std::vector<Binding> destinations;
    std::set<std::filesystem::path> files;
    for (const std::string& text : output_files) {
      Binding& each = destinations.emplace_back(parse_binding(text, graph.outputs));
      if (!each.name.empty()) runtime::output_index(graph, each.name);
      if (!files.insert(each.file.lexically_normal()).second) {
        fail<UsageError>("--output names {} twice", path_label(each.file));
      }
      plan_for(stand_in, each, job);
    }
    return destinations;
  }

  static std::vector<std::string> wanted_outputs(const GraphInfo& graph,
                                                 const std::vector<Binding>& destinations,
                                                 const Job& job) {
    const auto takes_all = [](const Binding& each) { return each.name.empty(); };
    const bool all = destinations.empty() || std::ranges::any_of(destinations, takes_all);
    std::vector<std::string> names;
    for (const Port& port : graph.outputs) {
      const bool is_named = std::ranges::any_of(destinations, [&](const Binding& each) {
        return runtime::find_port(graph.outputs, each.name) == &port;
      });
      if (std::ranges::count(names, port.name) > 0) continue;
      if (is_named || (all && runtime::is_tensor(port))) {
        names.push_back(port.name);
      } else if (all && !destinations.empty()) {
        fail<UsageError>(
            "output {} is {}, which no file holds; name the others as --output NAME=FILE",
            quote(port.name), port.type);
      } else if (all) {
        job.warn(fmt::format("output {} is left out: it is {}", quote(port.name), port.type));
      }
    }
    return names;
  }

  std::vector<std::string> write(const Model& outputs, const GraphInfo& graph,
                                 const std::vector<Binding>& destinations, const Job& job) const {
    std::vector<Plan> plans;
    for (const Binding& each : destinations) {
      Model one;
      if (!each.name.empty()) {
        one.add(each.name, outputs.at(graph.outputs[runtime::output_index(graph, each.name)].name));
      }
      if (each.name.empty() && each.file.extension() == ".npy" && outputs.tensors().size() > 1) {
        fail<UsageError>(".npy holds one tensor; write .npz, or put NAME= before it:{}",
                         runtime::port_lines(graph.outputs));
      }
      plans.push_back(plan_for(each.name.empty() ? outputs : one, each, job));
    }
    std::vector<std::string> files;
    for (const Plan& planned : plans) {
      if (planned.format != "npy") job.tell(planned.notes);
      execute(planned, job);
      files.push_back(path_text(planned.output));
    }
    return files;
  }
};

}  // namespace

std::unique_ptr<Request> run_request() { return std::make_unique<RunRequest>(); }

}  // namespace weightcast::commands
