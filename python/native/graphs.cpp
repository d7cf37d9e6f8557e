// Binds exported graphs: sessions, and the text-to-image pipeline.

#include "commands/graph_inputs.h"
#include "keywords.h"
#include "weightcast/generate.h"
#include "weightcast/session.h"

namespace weightcast::python {
namespace {

using Path = std::filesystem::path;

nb::dict dict_of(const SessionProperties& properties) {
  nb::dict dict;
  dict["runtime"] = properties.runtime;
  dict["version"] = properties.version;
  dict["library"] = text_of(properties.library);
  dict["device"] = properties.device;
  dict["precision"] = properties.precision;
  dict["settings"] = properties.settings;
  dict["devices"] = properties.devices;
  return dict;
}

nb::list list_of(const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) {
    nb::list shape;
    for (const Dimension& each : port.shape.value_or(std::vector<Dimension>())) {
      shape.append(each.size           ? nb::cast(*each.size)
                   : each.name.empty() ? nb::none()
                                       : nb::object(text_of(each.name)));
    }
    list.append(nb::make_tuple(text_of(port.name), port.type,
                               port.shape ? nb::object(nb::tuple(shape)) : nb::none()));
  }
  return list;
}

void bind_sessions(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def("inputs", [](const Session& session) { return list_of(session.graph().inputs); })
      .def("outputs", [](const Session& session) { return list_of(session.graph().outputs); })
      .def("properties", [](const Session& session) { return dict_of(session.properties()); })
      .def("run", &Session::run, nb::call_guard<nb::gil_scoped_release>());
  module.def("compile", [](const Path& path, const std::string& file,
                           const std::map<std::string, Shape>& shapes, const Keywords& keywords,
                           const Run& run) {
    auto inputs = filled<commands::GraphInputs>(keywords);
    inputs.session.shapes = shapes;
    return run([&](const Job& job) {
      const Model graphs = inputs.open(path, file, job);
      return std::pair(graphs, Session(graphs, "", inputs.session, job));
    });
  });
  module.attr("graph_keys") = keys_of<commands::GraphInputs>();
}

std::vector<Picture> generate(Pipeline& pipeline, const Keywords& keywords, const Run& run) {
  GenerateOptions options = filled(keywords, commands::describe_pictures);
  return run([&](const Context& context) {
    options.on_step = [&](std::size_t done, std::size_t total) {
      context.on_progress({"denoising", done, total});
    };
    return pipeline.generate(options, context);
  });
}

void bind_pipelines(nb::module_& module) {
  nb::class_<Picture>(module, "Picture")
      .def_ro("width", &Picture::width)
      .def_ro("height", &Picture::height)
      .def_ro("is_flagged", &Picture::is_flagged)
      .def_ro("settings", &Picture::settings)
      .def("pixels",
           [](const Picture& picture) {
             return nb::bytearray(picture.pixels.data(), picture.pixels.size());
           })
      .def("save", save_png, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Pipeline>(module, "Pipeline")
      .def("generate", generate)
      .def("tokenize", &Pipeline::tokenize);
  module.def("pipeline", [](const Path& path, const Keywords& keywords, const Run& run) {
    const auto inputs = filled<commands::PipelineInputs>(keywords);
    return run([&](const Job& job) { return inputs.open(path, job); });
  });
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_sessions(module);
  bind_pipelines(module);
}

}  // namespace weightcast::python
