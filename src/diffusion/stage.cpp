#include "diffusion/stage.h"

#include <algorithm>
#include <cmath>

#include "convert/load_graph.h"
#include "core/text/text.h"
#include "runtime/ports.h"

namespace weightcast::diffusion {

bool Stage::is_in(const Model& pipeline, std::string_view name) {
  return std::ranges::count(describe_export(pipeline).graphs, name, &GraphInfo::part) > 0;
}

Stage::Stage(const Model& pipeline, const std::string& name, const PipelineOptions& options)
    : pipeline_(&pipeline), name_(name), options_(options.session), is_static_(options.is_static) {
  if (!is_in(pipeline, name)) {
    fail<FormatError>("{} has no graph for its {}", path_label(pipeline.origin.path), name);
  }
  graph_ = runtime::find_graph(pipeline, name);
  if (find_dtype(options_.precision) == DType::F32) keep_in_f32();
}

Stage::Stage(std::string name, LoadedGraph graph, const PipelineOptions& options)
    : name_(std::move(name)),
      graph_(graph.info),
      loaded_(std::move(graph)),
      options_(options.session) {}

Config Stage::config() const {
  return {path_label(graph_.path.parent_path() / "config.json"), graph_.config};
}

const Port* Stage::input(std::string_view name) const {
  return runtime::find_port(graph_.inputs, name);
}

std::optional<std::size_t> Stage::fixed(std::string_view input_name, std::size_t axis) const {
  const Port* port = input(input_name);
  if (port == nullptr || !port->shape || axis >= port->shape->size()) return std::nullopt;
  return (*port->shape)[axis].size;
}

void Stage::keep_in_f32() {
  options_.precision = "f32";
  options_.settings.erase("INFERENCE_PRECISION_HINT");
  if (std::optional<GraphInfo> widened = info_in_f32(*pipeline_, name_)) {
    graph_ = *std::move(widened);
    is_widened_ = true;
  }
}

void Stage::amend_with(bool (*amend)(LoadedGraph&), const Context& context) {
  LoadedGraph bytes = load_graph(*pipeline_, name_, context);
  if (!amend(bytes)) return;
  amend_ = amend;
  graph_ = bytes.info;
  loaded_ = std::move(bytes);
  session_.reset();
}

void Stage::prepare(const Feed& feed, const Context& context) {
  std::map<std::string, Shape> shapes;
  if (is_static_) {
    for (const auto& [name, batch] : feed) shapes[name] = batch.shape;
  }
  if (session_ && shapes == options_.shapes) return;
  options_.shapes = shapes;
  session_.reset();
  if (amend_ != nullptr && !loaded_) amend_with(amend_, context);
  if (is_widened_) loaded_ = load_in_f32(*pipeline_, name_, context);
  if (std::optional<LoadedGraph> bytes = std::exchange(loaded_, std::nullopt)) {
    session_ = std::make_unique<Session>(std::move(*bytes), options_, context);
  } else if (pipeline_ != nullptr) {
    session_ = std::make_unique<Session>(*pipeline_, name_, options_, context);
  } else {
    fail<Error>("the {} failed to compile before", name_);
  }
}

std::vector<Batch> Stage::run(const Feed& feed, const std::vector<std::string>& outputs,
                              const Context& context) {
  context.throw_if_cancelled();
  Model inputs;
  located(path_label(graph_.path), [&] {
    for (const auto& [name, batch] : feed) {
      const Port& port = graph_.inputs[runtime::input_index(graph_, name)];
      inputs.add(name, located("input " + quote(name), [&] { return batch.as(port.type); }));
    }
    // The session checks the inputs too, but only after compiling, which can take minutes.
    if (!session_) runtime::bind_inputs(graph_, inputs);
  });
  prepare(feed, context);
  const Model results = session_->run(inputs, outputs);
  std::vector<Batch> batches;
  for (const std::string& name : outputs) {
    batches.push_back(Batch::of(results.at(name)));
    require_finite(batches.back());
  }
  return batches;
}

std::vector<Batch> Stage::run_rows(const Feed& feed, const std::vector<std::string>& outputs,
                                   const Context& context) {
  const std::size_t rows = feed.begin()->second.rows();
  const std::size_t at_once = std::max<std::size_t>(1, fixed(feed.begin()->first, 0).value_or(1));
  std::vector<std::vector<Batch>> pieces(outputs.size());
  for (std::size_t first = 0; first < rows; first += at_once) {
    std::vector<std::size_t> chosen;
    for (std::size_t i = 0; i < at_once; ++i) chosen.push_back(std::min(first + i, rows - 1));
    Feed some;
    for (const auto& [name, batch] : feed) some[name] = batch.picked(chosen);
    const std::vector<Batch> results = run(some, outputs, context);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (results[i].values.size() == 0 || results[i].shape.empty() ||
          results[i].rows() != at_once) {
        fail<FormatError>("{}: output {} is {} for a batch of {}", path_label(graph_.path),
                          quote(outputs[i]), shape_text(results[i].shape), at_once);
      }
      for (std::size_t row = 0; row < std::min(at_once, rows - first); ++row) {
        pieces[i].push_back(results[i].picked({row}));
      }
    }
  }
  std::vector<Batch> batches;
  for (const std::vector<Batch>& each : pieces) batches.push_back(Batch::joined(each));
  return batches;
}

std::optional<SessionProperties> Stage::properties() const {
  if (!session_) return std::nullopt;
  SessionProperties properties = session_->properties();
  if (is_widened_) properties.precision = "f32";
  return properties;
}

void Stage::require_finite(const Batch& output) const {
  if (std::ranges::all_of(output.values, [](float value) { return std::isfinite(value); })) return;
  const std::string precision = properties().value_or(SessionProperties{}).precision;
  const bool is_half = precision == "f16" || (precision != "f32" && pipeline_ != nullptr &&
                                              info_in_f32(*pipeline_, name_));
  fail<ValueError>("the {} gave NaN or infinity; {}", name_,
                   is_half ? "F16 may have overflowed, so try --precision f32"
                           : "look for such values in its weights, with 'weightcast verify'");
}

}  // namespace weightcast::diffusion
