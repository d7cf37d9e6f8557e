#pragma once

// What the files of the extension module share. The module binds the library under its C++ names,
// and the package in ../weightcast builds the Python API on top.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "commands/option_table.h"
#include "io/inputs.h"
#include "weightcast/weightcast.h"

namespace weightcast::python {

namespace nb = nanobind;
using commands::Job;

/// How one call runs: Python's side of a `Job`.
struct Run {
  commands::CommonOptions common;
  nb::object log;
  nb::object on_progress;

  /// Does the work without the GIL. An exception from a callback or a signal handler cancels the
  /// work, and is raised again once the work has cleaned up.
  template <typename Work>
  auto operator()(const Work& work) const {
    std::exception_ptr raised;
    try {
      const nb::gil_scoped_release released;
      const io::JobInputs inputs;
      auto result = work(job(raised));
      // The work may have ended before it next asked whether to stop.
      if (raised) throw Cancelled();
      return result;
    } catch (const Cancelled&) {
      if (raised) std::rethrow_exception(raised);
      throw;
    }
  }

 private:
  Job job(std::exception_ptr& raised) const;
};

/// Text from a file, in which bytes that are not UTF-8 become U+FFFD.
nb::str text_of(std::string_view text);

void bind_run(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_models(nb::module_& module);
void bind_mapping(nb::module_& module);
void bind_verbs(nb::module_& module);
void bind_graphs(nb::module_& module);

}  // namespace weightcast::python
