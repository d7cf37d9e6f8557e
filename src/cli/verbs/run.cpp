// `weightcast run`: runs a graph on inputs from files, times it, and writes its outputs.

#include <algorithm>
#include <chrono>
#include <set>

#include "cli/commands.h"
#include "cli/session_options.h"
#include "cli/verbs/run_report.h"
#include "commands/option_table.h"
#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"
#include "runtime/ports.h"

namespace weightcast::cli {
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

template <typename Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Run final : public Command {
 public:
  void describe(Parser& parser) override {
    constexpr unsigned most_repeats = 10'000'000;
    parser.argument("GRAPH", "An .onnx or .xml file, an exported folder, or hf://owner/name[/path]",
                    graph_);
    parser.option("--file NAME", "The graph to take from a folder, by its path or its part", file_);
    parser.repeated("--input [NAME=]FILE", "One input, or a file of inputs under their names",
                    inputs_);
    parser.repeated("--output [NAME=]FILE", "Where to write one output, or all of them", outputs_);
    parser.texts("--shape NAME=SHAPE", "Make an input static, as in input_ids=1x128",
                 [this](const std::string& text) { take_shape(text); });
    parser.count("--repeat N", "Run N times more, and show the latency", most_repeats, repeats_);
    parser.flag("--properties", "Show the settings, the precision and the devices", properties_);
    parser.flag("--force", "Replace existing output files", force_);
    parser.examples({"run mnist.onnx --input digit.npy",
                     "run unet/ --input in.npz --output out.npz --weights tuned.safetensors",
                     "run model.xml --input ids=ids.npy --shape ids=1x128 --repeat 100"});
    describe_common(parser);
    describe_session(parser, options_);
    opener_.describe(parser);
  }

  ExitStatus run(Console& console) override {
    const Context context = context_for(console);
    const Model graphs = opener_.open(graph_, file_, console, context);
    const GraphInfo graph = runtime::find_graph(graphs, {});
    const bool runs = !properties_ || !inputs_.empty() || !outputs_.empty() || repeats_ > 0;

    // Compiling can take minutes, so whatever can be refused is refused before it.
    const Model inputs = read_inputs(graph, context);
    const std::vector<Binding> destinations = checked_destinations(graph, context);
    if (runs) located(path_label(graph.path), [&] { runtime::bind_inputs(graph, inputs); });

    std::unique_ptr<Session> session;
    const double seconds =
        seconds_for([&] { session = std::make_unique<Session>(graphs, "", options_, context); });
    RunReport report{session->graph(), session->properties(), properties_, seconds};
    if (runs) {
      const std::vector<std::string> wanted = wanted_outputs(graph, destinations, context);
      Model outputs;
      report.first_seconds = seconds_for([&] { outputs = session->run(inputs, wanted); });
      for (unsigned i = 0; i < repeats_; ++i) {
        context.throw_if_cancelled();
        report.repeat_seconds.push_back(
            seconds_for([&] { outputs = session->run(inputs, wanted); }));
      }
      context.throw_if_cancelled();
      std::ranges::sort(report.repeat_seconds);
      report.written = write(outputs, graph, destinations, console, context);
      report.outputs = outputs;
    }
    if (json_) {
      console.print_line(report.json());
    } else if (!quiet_ || properties_ || repeats_ > 0 || destinations.empty()) {
      console.print(report.text());
    }
    return done;
  }

 private:
  void take_shape(const std::string& text) {
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos) {
      fail<UsageError>("expected --shape NAME=SHAPE, not {}", quote(text));
    }
    options_.shapes[text.substr(0, equals)] = parse_shape("--shape", text.substr(equals + 1));
  }

  Model read_inputs(const GraphInfo& graph, const Context& context) const {
    OpenOptions as_stored = opener_.for_other_files();
    as_stored.raw = true;
    std::vector<std::string> required;
    for (const Port& port : graph.inputs) {
      if (!port.is_optional) required.push_back(port.name);
    }
    Model inputs;
    for (const std::string& text : inputs_) {
      const auto [given, file] = parse_binding(text, graph.inputs);
      const Model stored = open(file, as_stored, context);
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

  Plan plan_for(const Model& tensors, const Binding& destination, const Context& context) const {
    return plan(tensors, destination.file, {.layout = "keep", .force = force_}, context);
  }

  std::vector<Binding> checked_destinations(const GraphInfo& graph, const Context& context) const {
    Model stand_in;
    stand_in.add("output", Tensor::from_bytes(DType::F32, {1}, std::vector<std::byte>(4)));
    std::vector<Binding> destinations;
    std::set<std::filesystem::path> files;
    for (const std::string& text : outputs_) {
      Binding& each = destinations.emplace_back(parse_binding(text, graph.outputs));
      if (!each.name.empty()) runtime::output_index(graph, each.name);
      if (!files.insert(each.file.lexically_normal()).second) {
        fail<UsageError>("--output names {} twice", path_label(each.file));
      }
      plan_for(stand_in, each, context);
    }
    return destinations;
  }

  static std::vector<std::string> wanted_outputs(const GraphInfo& graph,
                                                 const std::vector<Binding>& destinations,
                                                 const Context& context) {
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
        context.warn(fmt::format("output {} is left out: it is {}", quote(port.name), port.type));
      }
    }
    return names;
  }

  std::vector<std::string> write(const Model& outputs, const GraphInfo& graph,
                                 const std::vector<Binding>& destinations, Console& console,
                                 const Context& context) const {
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
      plans.push_back(plan_for(each.name.empty() ? outputs : one, each, context));
    }
    std::vector<std::string> files;
    for (const Plan& planned : plans) {
      if (planned.format != "npy") {
        for (const std::string& note : planned.notes) console.note(note);
      }
      execute(planned, context);
      files.push_back(path_text(planned.output));
    }
    return files;
  }

  std::string graph_;
  std::string file_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  unsigned repeats_ = 0;
  bool properties_ = false;
  bool force_ = false;
  SessionOptions options_;
  GraphOpener opener_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace weightcast::cli
