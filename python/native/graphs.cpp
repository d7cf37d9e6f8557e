// Binds exported graphs: opening and refilling them, sessions, and the text-to-image pipeline.

#include "bindings.h"
#include "convert/plan_graph.h"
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
  module.def("compile", [](const Model& graphs, const SessionOptions& options, const Run& run) {
    return run([&](const Context& context) { return Session(graphs, "", options, context); });
  });
}

nb::list generate(Pipeline& pipeline, GenerateOptions options, const Run& run) {
  nb::list pictures;
  for (Picture& picture : run([&](const Context& context) {
         options.on_step = [&](std::size_t done, std::size_t total) {
           context.on_progress({"denoising", done, total});
         };
         return pipeline.generate(options, context);
       })) {
    pictures.append(std::move(picture));
  }
  return pictures;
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
  module.def("pipeline", [](const Model& graphs, const SessionOptions& session, bool is_static,
                            bool safety_checker, const HubOptions& hub,
                            const std::vector<std::pair<Model, std::string>>& embeddings,
                            const Run& run) {
    PipelineOptions options{
        .session = session, .is_static = is_static, .safety_checker = safety_checker, .hub = hub};
    for (const auto& [model, token] : embeddings) {
      const std::optional<Embedding> embedding = read_embedding(model);
      if (!embedding) throw UsageError("one of the embeddings is no textual inversion");
      options.embeddings.push_back(*embedding);
      if (!token.empty()) options.embeddings.back().token = token;
    }
    return run([&](const Context& context) { return Pipeline(graphs, options, context); });
  });
}

}  // namespace

void bind_graphs(nb::module_& module) {
  module.def("open_graphs", [](const Path& path, const std::string& file,
                               const OpenOptions& options, const Run& run) {
    return run([&](const Context& context) { return open_graphs(path, file, options, context); });
  });
  module.def(
      "with_weights",
      [](const Model& graphs, const Model& weights, const std::vector<std::string>& exclude,
         const Run& run, const std::optional<Model>& exported_from) {
        return run([&](const Context& context) {
          return with_weights(graphs, weights, exclude, context, exported_from);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("with_not_folded", with_not_folded);
  module.def("graph_format_asked", graph_format_asked);
  bind_sessions(module);
  bind_pipelines(module);
}

}  // namespace weightcast::python
