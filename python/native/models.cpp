// Binds `Model`, and the functions that open and transform one.

#include <algorithm>
#include "core/text/value_types.h"
#include "families/paddle_layout.h"
#include "families/side_files.h"
#include "formats/paddle/paddle.h"
#include "io/relay.h"
#include "keywords.h"

#include "commands/verbs/convert.h"
#include "weightcast/load.h"

namespace weightcast::python {
namespace {

nb::object object_of(const std::string& text) { return text_of(text); }

template <typename Number>
nb::object object_of(Number number) {
  return nb::cast(number);
}

template <typename T>
nb::list object_of(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(object_of(item));
  return list;
}

template <Notes::Kind kind>
nb::list notes_of(const Model& model) {
  return object_of(model.origin.notes.of_kind(kind));
}

nb::dict metadata_of(const Model& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.metadata) {
    metadata[text_of(key)] = nb::make_tuple(
        type_name(value),
        std::visit([](const auto& held) -> nb::object { return object_of(held); }, value));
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

std::optional<std::string> side_file(const Model& model, const std::filesystem::path& path,
                                     const Run& run) {
  return run([&](const Context& context) {
    const io::AmbientContext ambient(context);  // Reading it can set off a download.
    return SideFiles{model.side_files}.text(path);
  });
}

struct OpenRequest {
  commands::Source source;
  OpenOptions reading;

  void describe(commands::Fields& fields) {
    fields.option({"source", "MODEL"}, commands::model_help, source);
    describe_reading(fields, reading);
  }
};

Model transformed(const Model& model, const Keywords& keywords, bool for_paddle, const Run& run) {
  const auto request = filled<commands::ConvertRequest>(keywords);
  return run([&](const Job& job) {
    Model result = transform(model, request.all_options(job), job);
    if (for_paddle && !result.origin.is_raw) {
      Notes notes = result.origin.notes;
      result = to_paddle_layout(result, request.reading.overrides, notes, job);
      result.origin.notes = std::move(notes);
    }
    Notes added = result.origin.notes;
    std::erase_if(static_cast<commands::Words&>(added), [&](const std::string& note) {
      return std::ranges::count(model.origin.notes, note) > 0;
    });
    job.tell(added);
    return result;
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  using commands::Source;
  using Path = std::filesystem::path;
  nb::class_<Model>(module, "Model")
      .def(nb::init())
      .def("add", add)
      .def("copy", [](const Model& model) { return model; })
      .def("entries", entries_of)
      .def("metadata", metadata_of)
      .def("recognised", recognised_in)
      .def("side_file", side_file)
      .def_rw("config", &Model::config)
      .def_prop_ro("format", [](const Model& model) { return model.origin.format; })
      .def_prop_ro("notes",
                   [](const Model& model) { return object_of<std::string>(model.origin.notes); })
      .def_prop_ro("guesses", notes_of<Notes::Kind::guess>)
      .def_prop_ro("assumptions", notes_of<Notes::Kind::assumption>)
      .def_prop_ro("components", [](const Model& model) {
        nb::list names;
        for (const Component& component : model.components) names.append(text_of(component.name));
        return names;
      });
  nb::class_<Source>(module, "Source")
      .def_static("of_model", [](const Model& model) { return Source{model.origin.path, model}; })
      .def_static(
          "of_arrays",
          [](const Model& model, std::optional<bool> is_paddles) {
            return Source{{}, model, true, is_paddles};
          },
          nb::arg(), nb::arg().none());
  module.def("open", [](const Keywords& keywords, const Run& run) {
    const auto request = filled<OpenRequest>(keywords);
    return run([&](const Job& job) { return open_source(request.source, request.reading, job); });
  });
  module.def("fetch_configs", [](const Path& place, const Keywords& keywords, const Run& run) {
    const HubOptions hub = filled(keywords, commands::describe_downloading);
    return run([&](const Job& job) { return commands::fetch_configs(place, hub, job); });
  });
  module.attr("open_keys") = keys_of<OpenRequest>();
  module.def("transform", transformed);
}

}  // namespace weightcast::python
