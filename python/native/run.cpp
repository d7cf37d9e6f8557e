// Connects a call to Python: warnings, progress, Ctrl-C, and errors as Python exceptions.

#include "bindings.h"

namespace weightcast::python {
namespace {

template <typename Kind>
bool is_a(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

const char* class_of(const Error& error) {
  if (is_a<HubError>(error)) return "HubError";
  if (is_a<IoError>(error)) return "IoError";
  if (is_a<FormatError>(error)) return "FormatError";
  if (is_a<UnsupportedError>(error)) return "UnsupportedError";
  if (is_a<ValueError>(error)) return "WeightError";
  return is_a<UsageError>(error) ? "UsageError" : "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const commands::WrongType& error) {
    PyErr_SetObject(PyExc_TypeError, text_of(error.what()).ptr());
  } catch (const Error& error) {
    const nb::object kind = nb::module_::import_("weightcast.errors").attr(class_of(error));
    PyErr_SetObject(kind.ptr(), text_of(error.what()).ptr());
  }
}

}  // namespace

nb::str text_of(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

Job Run::job(std::exception_ptr& raised) const {
  const auto in_python = [&raised](const auto& call) {
    const nb::gil_scoped_acquire held;
    try {
      if (!raised) call();
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
  };
  const auto logging = [=, this](const char* level) {
    return
        [=, this](const std::string& text) { in_python([&] { log.attr(level)(text_of(text)); }); };
  };
  Job job;
  job.on_warning = logging("warning");
  job.on_note = logging("info");
  job.on_progress = [=, this](const Progress& progress) {
    in_python([&] {
      if (!on_progress.is_none()) on_progress(progress.activity, progress.done, progress.total);
    });
  };
  job.cancelled = [=, &raised] {
    in_python([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    return raised != nullptr;
  };
  common.apply_to(job);
  return job;
}

void bind_run(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::class_<Run>(module, "Run")
      .def(
          "__init__",
          [](Run* self, unsigned threads, std::vector<std::filesystem::path> families,
             nb::object log, nb::object on_progress) {
            new (self) Run{{threads, std::move(families)}, std::move(log), std::move(on_progress)};
          },
          nb::arg("threads"), nb::arg("families"), nb::arg("log"), nb::arg("on_progress").none());
}

}  // namespace weightcast::python
