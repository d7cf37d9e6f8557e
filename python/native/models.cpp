// Binds `Model`, and the functions that open and transform one.

#include "bindings.h"
#include "core/text/value_types.h"
#include "families/paddle_layout.h"
#include "families/side_files.h"
#include "formats/paddle/paddle.h"
#include "io/relay.h"
#include "open/interpret.h"
#include "open/open_lora.h"
#include "open/open_second.h"
#include "open/pick_component.h"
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

template <Notes::Kind kind>
nb::object notes_of(const Model& model) {
  return object_of(model.origin.notes.of_kind(kind));
}

nb::dict metadata_of(const Model& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.metadata) {
    metadata[text_of(key)] = nb::make_tuple(
        type_name(value), std::visit([](const auto& held) { return object_of(held); }, value));
  }
  return metadata;
}

nb::list entries_of(const Model& model) {
  nb::list entries;
  for (const NamedTensor& entry : model.tensors()) {
    entries.append(nb::make_tuple(text_of(entry.name), Tensor(entry.tensor),
                                  entry.tied_to ? nb::object(text_of(*entry.tied_to)) : nb::none(),
                                  entry.is_linear));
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

/// `in_paddle` is Paddle's internal name for the parameter, which shows the kind of its layer.
void add(Model& model, const std::string& name, const Tensor& tensor, std::string_view in_paddle) {
  model.add({.name = name,
             .tensor = tensor,
             .is_linear =
                 in_paddle.empty() ? std::nullopt : paddle::is_linear_by_internal_name(in_paddle)});
}

Model interpreted(Model model, const OpenOptions& options, const Run& run) {
  model.origin.is_raw = options.raw;
  return run([&](const Context& context) { return interpret(model, options, context); });
}

std::optional<std::string> side_file(const Model& model, const std::filesystem::path& path,
                                     const Run& run) {
  return run([&](const Context& context) {
    const io::AmbientContext ambient(context);  // Reading it can set off a download.
    return SideFiles{model.side_files}.text(path);
  });
}

Model for_paddle(const Model& model, const LinearOverrides& overrides, const Run& run) {
  if (model.origin.is_raw) return model;
  return run([&](const Context& context) {
    Notes notes = model.origin.notes;
    Model result = to_paddle_layout(model, overrides, notes, context);
    result.origin.notes = std::move(notes);
    return result;
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  using Path = std::filesystem::path;
  nb::class_<Model>(module, "Model")
      .def(nb::init())
      .def("add", add)
      .def("copy", [](const Model& model) { return model; })
      .def("interpreted", interpreted)
      .def("for_paddle", for_paddle)
      .def("component",
           [](const Model& model, const std::string& name, const Run& run) {
             return run(
                 [&](const Context& context) { return pick_component(model, name, context); });
           })
      .def("entries", entries_of)
      .def("metadata", metadata_of)
      .def("recognised", recognised_in)
      .def("side_file", side_file)
      .def_rw("config", &Model::config)
      .def_prop_ro("format", [](const Model& model) { return model.origin.format; })
      .def_prop_ro("files", [](const Model& model) { return model.origin.files; })
      .def_prop_ro("notes",
                   [](const Model& model) { return object_of<std::string>(model.origin.notes); })
      .def_prop_ro("guesses", notes_of<Notes::Kind::guess>)
      .def_prop_ro("assumptions", notes_of<Notes::Kind::assumption>)
      .def_prop_ro("components", [](const Model& model) {
        nb::list names;
        for (const Component& component : model.components) names.append(text_of(component.name));
        return names;
      });
  module.def("open", [](const Path& path, const OpenOptions& options, const Run& run) {
    return run([&](const Context& context) { return open_any(path, options, context); });
  });
  module.def("open_counterpart", [](const Path& path, const OpenOptions& options, const Run& run) {
    return run([&](const Context& context) { return open_counterpart(path, options, context); });
  });
  module.def("transform", [](const Model& model, const ConvertOptions& options, const Run& run) {
    return run([&](const Context& context) { return transform(model, options, context); });
  });
}

}  // namespace weightcast::python
