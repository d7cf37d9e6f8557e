// The documents that --json prints. Their fields are a promise to scripts: add, but never change.
// JSON has no NaN or infinity, so such numbers are null.

#include "core/text/json.h"
#include "core/text/text.h"
#include "weightcast/weightcast.h"

namespace weightcast {
namespace {

template <typename Items, typename Describe>
Json list_of(const Items& items, const Describe& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json describe(const Metadata& metadata) {
  Json object = Json::object();
  for (const auto& [key, value] : metadata) {
    object[key] = std::visit([](const auto& held) { return Json(held); }, value);
  }
  return object;
}

Json describe(const std::optional<std::string>& config) {
  return config ? parse_python_json(*config) : Json();
}

Json describe(const Tally& tally) {
  return {{"tensors", tally.tensors}, {"parameters", tally.parameters}, {"bytes", tally.bytes}};
}

Json describe(const std::map<std::string, Tally>& types) {
  Json object = Json::object();
  for (const auto& [type, tally] : types) object[type] = describe(tally);
  return object;
}

Json describe(const Loss& loss) {
  return {{"relative_error", loss.relative_error()},
          {"max_error", loss.max_error},
          {"non_finite_mismatches", loss.non_finite_mismatches}};
}

Json describe(const std::string& name, const Tensor& tensor) {
  return {{"name", name},
          {"dtype", name_of(tensor.dtype())},
          {"shape", tensor.shape()},
          {"bytes", tensor.stored_bytes()}};
}

Json describe_inspected(const InspectedTensor& entry) {
  Json object = describe(entry.name, entry.tensor);
  if (entry.is_packed) object["dtype"] = entry.tensor.stored_type();
  if (entry.tensor.encoding() != nullptr) object["encoding"] = entry.tensor.stored_type();
  if (!entry.tensor.source().obstacle().empty()) {
    object["unreadable"] = entry.tensor.source().obstacle();
  }
  if (entry.tied_to) object["tied_to"] = *entry.tied_to;
  if (entry.sha256) object["sha256"] = *entry.sha256;
  if (const auto& stats = entry.stats) {
    object["stats"] = {{"min", stats->min},       {"max", stats->max},  {"mean", stats->mean},
                       {"std", stats->deviation}, {"nan", stats->nans}, {"inf", stats->infinities}};
  }
  return object;
}

Json describe_port(const Port& port) {
  // A dimension is a number, the name of a dynamic one, or null.
  const auto dimension = [](const Dimension& each) {
    return each.size ? Json(*each.size) : or_null(each.name);
  };
  return {{"name", port.name},
          {"dtype", or_null(port.type)},
          {"shape", port.shape ? list_of(*port.shape, dimension) : Json()},
          {"aliases", port.aliases},
          {"optional", port.is_optional}};
}

Json describe_graph(const GraphInfo& graph) {
  return {{"part", graph.part},
          {"role", or_null(graph.role)},
          {"format", graph.format},
          {"path", path_text(graph.path)},
          {"inputs", list_of(graph.inputs, describe_port)},
          {"outputs", list_of(graph.outputs, describe_port)},
          {"ir_version", graph.ir_version},
          {"opsets", graph.opsets},
          {"producer", or_null(graph.producer)},
          {"transformers_version", or_null(graph.transformers_version)},
          {"activations_scale_factor", or_null(graph.activations_scale_factor.value_or(""))}};
}

Json describe(const Export& exported) {
  if (exported.graphs.empty()) return {};
  return {{"task", or_null(exported.task)},
          {"optimum_class", or_null(exported.optimum_class)},
          {"graphs", list_of(exported.graphs, describe_graph)}};
}

Json describe_skipped(const Skipped& each) {
  return {{"module", each.module}, {"reason", each.reason}};
}

Json describe_file(const HubFile& file) {
  return {{"path", file.path}, {"bytes", file.bytes}, {"transferred", file.transferred}};
}

template <typename Number>
Json counts_of(const std::map<Number, std::uint64_t>& counts, const char* name) {
  Json list = Json::array();
  for (const auto& [value, modules] : counts) list.push_back({{name, value}, {"modules", modules}});
  return list;
}

Json describe(const LoraDescription& description) {
  return {{"dialect", or_null(description.dialect)},
          {"family", or_null(description.family)},
          {"components", description.components},
          {"families", description.families},
          {"algorithms", description.algorithms},
          {"ranks", counts_of(description.ranks, "rank")},
          {"scales", counts_of(description.scales, "scale")},
          {"trigger_words", description.trigger_words},
          {"problem", or_null(description.problem)}};
}

Json describe_merge(const MergeReport& report) {
  return {{"path", path_text(report.lora)},
          {"strength", report.strength},
          {"text_strength", report.text_strength},
          {"applied", report.applied},
          {"skipped", list_of(report.skipped, describe_skipped)}};
}

Json describe(const Plan& plan) {
  std::map<std::string, Tally> types;
  for (const PlannedTensor& planned : plan.tensors) {
    types[std::string(planned.tensor.stored_type())].add(planned.tensor);
  }
  const auto file = [](const PlannedFile& each) {
    return Json{{"path", path_text(each.path)}, {"bytes", each.bytes}};
  };
  const auto tensor = [&](const PlannedTensor& each) {
    Json object = describe(each.name, each.tensor);
    object.update({{"source_dtype", each.source_type},
                   {"encoding", each.weight ? Json(each.weight->stored_type()) : Json()},
                   {"reason", each.reason},
                   {"file", each.file},
                   {"offset", each.place.offset}});
    return object;
  };
  return {{"input", path_text(plan.input)},
          {"output", path_text(plan.output)},
          {"format", plan.format},
          {"input_bytes", plan.input_bytes()},
          {"bytes", plan.output_bytes()},
          {"files", list_of(plan.files, file)},
          {"superseded", list_of(plan.superseded, path_text)},
          {"types", describe(types)},
          {"tensors", list_of(plan.tensors, tensor)},
          {"loads_in", plan.loads_in},
          {"loras", list_of(plan.merges, describe_merge)},
          {"notes", plan.notes},
          {"guesses", plan.notes.of_kind(Notes::Kind::guess)}};
}

Json describe(const Plan& plan, const Summary& summary) {
  Json document = describe(plan);
  const auto add_loss = [](Json& object, const Loss& loss) {
    object.update({{"relative_error", loss.relative_error()},
                   {"max_error", loss.max_error},
                   {"clamped", loss.clamped}});
  };
  for (std::size_t i = 0; i < summary.losses.size(); ++i) {
    add_loss(document["tensors"].at(i), summary.losses[i]);
  }
  add_loss(document, summary.total);
  document["survived"] = summary.survived ? Json(*summary.survived) : Json();
  document["seconds"] = summary.seconds;
  return document;
}

}  // namespace

std::string to_json(const Inspection& inspection) {
  const auto global = [](const std::string& name) {
    return Json{{"name", name}, {"could_run_code", could_run_code(name)}};
  };
  const auto component = [](const Component& each) {
    return Json{{"name", each.name},
                {"metadata", describe(each.metadata)},
                {"config", describe(each.config)}};
  };
  const auto recognised = [](const Recognised& each) {
    return Json{{"component", each.component},
                {"family", each.family},
                {"title", each.title},
                {"naming", each.naming},
                {"prefix", each.prefix},
                {"relative_of", or_null(each.relative_of)},
                {"unknown_tensors", each.unknown_tensors},
                {"comfyui_folder", or_null(each.comfyui_folder)},
                {"companions", each.companions}};
  };
  return dump_json({{"format", inspection.origin.format},
                    {"files", list_of(inspection.origin.files, path_text)},
                    {"notes", inspection.origin.notes},
                    {"guesses", inspection.origin.notes.of_kind(Notes::Kind::guess)},
                    {"globals", list_of(inspection.origin.globals, global)},
                    {"parameters", inspection.total.parameters},
                    {"tied_parameters", inspection.tied.parameters},
                    {"bytes", inspection.total.bytes},
                    {"metadata", describe(inspection.metadata)},
                    {"config", describe(inspection.config)},
                    {"components", list_of(inspection.components, component)},
                    {"family", inspection.main ? Json(inspection.main->family) : Json()},
                    {"comfyui_folder", or_null(inspection.comfyui_folder)},
                    {"recognised", list_of(inspection.recognised, recognised)},
                    {"export", describe(inspection.exported)},
                    {"lora", inspection.lora ? describe(*inspection.lora) : Json()},
                    {"types", describe(inspection.types)},
                    {"tensors", list_of(inspection.tensors, describe_inspected)}},
                   report_indent);
}

std::string to_json(const Plan& plan) { return dump_json(describe(plan), report_indent); }

std::string to_json(const Plan& plan, const Summary& summary) {
  return dump_json(describe(plan, summary), report_indent);
}

std::string to_json(const Release& release) { return to_json(release, {}); }

std::string to_json(const Release& release, const std::vector<Summary>& summaries) {
  Json outputs = Json::array();
  for (std::size_t i = 0; i < release.plans.size(); ++i) {
    const Plan& plan = release.plans[i];
    outputs.push_back(summaries.empty() ? describe(plan) : describe(plan, summaries.at(i)));
    outputs.back()["type"] = release.types.at(i);
  }
  return dump_json({{"outputs", outputs}}, report_indent);
}

std::string to_json(const Diff& diff) {
  const auto tensor = [](const TensorDiff& pair) {
    Json object = describe(pair.loss);
    if (!pair.obstacle.empty()) {
      object = {{"relative_error", nullptr}, {"max_error", nullptr}, {"obstacle", pair.obstacle}};
    }
    object.update({{"name", pair.name},
                   {"dtype_a", pair.a.stored_type()},
                   {"dtype_b", pair.b.stored_type()},
                   {"shape_a", pair.a.shape()},
                   {"shape_b", pair.b.shape()},
                   {"identical", pair.identical},
                   {"within_tolerance", pair.within_tolerance}});
    return object;
  };
  Json document = describe(diff.total);
  document.update({{"matches", diff.matches()},
                   {"tolerance", diff.tolerance},
                   {"only_in_a", diff.only_in_a},
                   {"only_in_b", diff.only_in_b},
                   {"notes", diff.notes},
                   {"guesses", diff.notes.of_kind(Notes::Kind::guess)},
                   {"tensors", list_of(diff.tensors, tensor)}});
  return dump_json(document, report_indent);
}

std::string to_json(const Verification& verification) {
  return dump_json({{"ok", verification.findings.empty()},
                    {"findings", verification.findings},
                    {"notes", verification.notes},
                    {"guesses", verification.notes.of_kind(Notes::Kind::guess)},
                    {"modules", verification.modules},
                    {"loaded_modules", verification.loaded_modules},
                    {"tensors", verification.tensors},
                    {"bytes", verification.bytes}},
                   report_indent);
}

std::string to_json(const LoraReport& report) {
  Json modules = Json::array();
  for (const WrittenModule& module : report.modules) {
    modules.push_back({{"name", module.name},
                       {"algorithm", module.algorithm},
                       {"rank", module.rank},
                       {"relative_error", module.relative_error}});
  }
  return dump_json({{"output", path_text(report.output)},
                    {"bytes", report.bytes},
                    {"dialect", report.dialect},
                    {"family", or_null(report.family)},
                    {"modules", modules},
                    {"skipped", list_of(report.skipped, describe_skipped)},
                    {"notes", report.notes},
                    {"relative_error", report.relative_error},
                    {"rounding_error", report.rounding_error}},
                   report_indent);
}

std::string to_json(const Pulled& pulled) {
  return dump_json({{"repository", pulled.repository},
                    {"commit", pulled.commit},
                    {"path", path_text(pulled.path)},
                    {"files", list_of(pulled.files, describe_file)},
                    {"notes", pulled.notes}},
                   report_indent);
}

std::string to_json(const Pushed& pushed) {
  return dump_json({{"repository", pushed.repository},
                    {"url", pushed.url},
                    {"commit", or_null(pushed.commit)},
                    {"files", list_of(pushed.files, describe_file)},
                    {"left_out", pushed.left_out},
                    {"deleted", pushed.deleted},
                    {"notes", pushed.notes}},
                   report_indent);
}

std::string to_json(const Card& card) {
  return dump_json({{"path", path_text(card.path)}, {"text", card.text}, {"notes", card.notes}},
                   report_indent);
}

}  // namespace weightcast
