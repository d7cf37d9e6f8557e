#include "commands/graph_inputs.h"

#include "commands/option_table.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"

namespace weightcast::commands {
namespace {

/// The token, or none for the embedding's own, and the source. A path or an address may have colons
/// of its own, so only one after the last slash starts a token, and only if no file has that name.
std::pair<std::optional<std::string>, Source> parse_embedding(const Given& given) {
  if (given.items.size() == 2) {
    return {given.items[0].as<std::string>(), given.items[1].as<Source>()};
  }
  const std::string& text = given.text;
  const std::size_t colon = text.find(':', text.rfind('/') + 1);
  if (colon == std::string::npos || io::exists(path_from_text(text))) {
    return {std::nullopt, given.as<Source>()};
  }
  return {text.substr(colon + 1), {path_from_text(text.substr(0, colon))}};
}

Embedding open_embedding(const Given& given, const OpenOptions& reading, const Job& job) {
  const auto [token, source] = parse_embedding(given);
  const std::string name = source.path.empty() ? "an embedding" : path_label(source.path);
  std::optional<Embedding> embedding = read_embedding(open_source(source, reading, job));
  if (!embedding) fail<UsageError>("{} is not a textual-inversion embedding", name);
  embedding->token = token.value_or(embedding->token);
  job.note(fmt::format("{} is called up by {}", given.text.empty() ? name : printable(given.text),
                       quote(embedding->token)));
  return *embedding;
}

}  // namespace

void NewWeights::describe(Fields& fields) {
  fields.option("--weights MODEL", "Fill an ONNX or OpenVINO graph with this model's weights",
                checkpoint);
  fields.option("--exported-from MODEL", "The checkpoint that the graph was exported from",
                exported_from);
  fields.option("--not-folded GLOB", "The export folded nothing into or out of these", not_folded);
}

Model NewWeights::put_into(Model graphs, const OpenOptions& reading, const Words& exclude,
                           const Job& job) const {
  graphs = with_not_folded(std::move(graphs), not_folded);
  if (checkpoint.empty()) {
    if (!exported_from.empty()) job.refuse("--exported-from goes with --weights");
    return graphs;
  }
  std::optional<Model> exported;
  if (!exported_from.empty()) exported = open_source(exported_from, for_another_file(reading), job);
  return with_weights(graphs, open_source(checkpoint, reading, job), exclude, job, exported);
}

void GraphInputs::describe(Fields& fields) {
  describe_session(fields, session);
  fields.group("Weights, applied in memory");
  weights.describe(fields);
  fields.option("--exclude GLOB", "Keep the graph's own values for the weights that match",
                exclude);
  fields.option("--ema", "Take the checkpoint's moving average", reading.ema);
  fields.option("--variant NAME", "Prefer the checkpoint's files with this label, or the graph's",
                reading.variant);
  describe_prediction(fields, reading);
  loras.describe(fields);
  describe_downloading(fields, reading.hub);
}

Model GraphInputs::open(const std::filesystem::path& path, std::string_view file,
                        const Job& job) const {
  const bool has_weights = !weights.checkpoint.empty();
  if (!has_weights && (reading.ema || !exclude.empty() || !reading.prediction.empty())) {
    job.refuse("--ema, --prediction and --exclude go with --weights");
  }
  Model graphs = open_graphs(
      path, file, {.variant = has_weights ? "" : reading.variant, .hub = reading.hub}, job);
  graphs.origin.notes.remove(Notes::Kind::listing);
  OpenOptions of_checkpoint = reading;
  of_checkpoint.hub = for_another_file(reading).hub;
  graphs = weights.put_into(std::move(graphs), of_checkpoint, exclude, job);
  job.tell(graphs.origin.notes);
  return loras.merged_into(std::move(graphs), reading, job);
}

void PipelineInputs::describe(Fields& fields) {
  fields.repeated({"embeddings", "--embedding FILE[:TOKEN]"},
                  "Add a textual inversion, under its own token or this one", Field::Type::model,
                  [this](const Given& given) { embeddings.push_back(given); });
  fields.option("--static", "Compile for exactly these shapes, which can be faster",
                options.is_static);
  fields.option("--no-safety-checker", "Do not run the export's safety checker", no_safety_checker);
  graphs.describe(fields);
}

Pipeline PipelineInputs::open(const std::filesystem::path& path, const Job& job) const {
  PipelineOptions all = options;
  all.session = graphs.session;
  all.safety_checker = !no_safety_checker;
  all.hub = graphs.reading.hub;
  for (const Given& given : embeddings) {
    all.embeddings.push_back(open_embedding(given, for_another_file(graphs.reading), job));
  }
  return Pipeline(graphs.open(path, "", job), all, job);
}

}  // namespace weightcast::commands
