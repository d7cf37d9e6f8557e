#include "bindings.h"
#include "encodings/grouping.h"
#include "families/side_files.h"
#include "operations/pick_component.h"
#include "weightcast/load.h"

namespace weightcast::python {
namespace {

nb::object object_of(const std::string& text) { return text_of(text); }

template <typename Number>
nb::object object_of(Number number) {
  return nb::cast(number);
}

template <typename T>
nb::object object_of(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(object_of(item));
  return list;
}

nb::dict metadata_of(const Model& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.metadata) {
    metadata[text_of(key)] = std::visit([](const auto& held) { return object_of(held); }, value);
  }
  return metadata;
}

nb::list entries_of(const Model& model) {
  nb::list entries;
  for (const NamedTensor& entry : model.tensors()) {
    entries.append(
        nb::make_tuple(text_of(entry.name), Tensor(entry.tensor),
                       entry.tied_to ? nb::object(text_of(*entry.tied_to)) : nb::none()));
  }
  return entries;
}

nb::list recognised_in(const Model& model, const Run& run) {
  nb::list found;
  for (const Recognised& each :
       run([&](const Context& context) { return recognise(model, context); })) {
    found.append(nb::make_tuple(each.component, each.family, each.naming));
  }
  return found;
}

}  // namespace

void bind_models(nb::module_& module) {
  using Path = std::filesystem::path;
  nb::class_<Model>(module, "Model")
      .def(nb::init())
      .def("add", [](Model& model, const std::string& name,
                     const Tensor& tensor) { model.add(name, tensor); })
      .def("copy", [](const Model& model) { return model; })
      .def("grouped", [](const Model& model) { return encodings::group(model); })
      .def("component",
           [](const Model& model, const std::string& name, const Run& run) {
             return run(
                 [&](const Context& context) { return pick_component(model, name, context); });
           })
      .def("entries", entries_of)
      .def("metadata", metadata_of)
      .def("recognised", recognised_in)
      .def("side_file", [](const Model& model,
                           const Path& path) { return SideFiles{model.side_files}.text(path); })
      .def_rw("config", &Model::config)
      .def_prop_ro("format", [](const Model& model) { return model.origin.format; })
      .def_prop_ro("path", [](const Model& model) { return model.origin.path; })
      .def_prop_ro("files", [](const Model& model) { return model.origin.files; })
      .def_prop_ro("notes", [](const Model& model) { return object_of(model.origin.notes); })
      .def_prop_ro("components", [](const Model& model) {
        nb::list names;
        for (const Component& component : model.components) names.append(text_of(component.name));
        return names;
      });
  module.def("open", [](const Path& path, const OpenOptions& options, const Run& run) {
    return run([&](const Context& context) { return open_lora(path, options, context); });
  });
  module.def("transform", [](const Model& model, const ConvertOptions& options, const Run& run) {
    return run([&](const Context& context) { return transform(model, options, context); });
  });
}

}  // namespace weightcast::python
