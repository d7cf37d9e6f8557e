#pragma once

// What `weightcast run` prints, as text or JSON: outputs, timings and the session's properties.

#include <optional>
#include <string>
#include <vector>

#include "weightcast/session.h"

namespace weightcast::commands {

/// "openvino 2026.1.0, CPU, precision f32".
std::string runtime_text(const SessionProperties& properties);

struct RunReport {
  GraphInfo graph;
  SessionProperties properties;
  bool with_properties = false;
  double load_seconds = 0;
  /// Absent if nothing was run.
  std::optional<Model> outputs{};
  double first_seconds = 0;
  /// The times of the runs after the first, in rising order.
  std::vector<double> repeat_seconds{};
  std::vector<std::string> written{};

  std::string text() const;
  std::string json() const;
};

}  // namespace weightcast::commands
