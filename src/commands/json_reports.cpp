// The documents that --json prints. Their fields are a promise to scripts: add, but never change.
// JSON has no NaN or infinity, so such numbers are null.

#include "commands/export_report.h"
#include "commands/lora_reports.h"
#include "commands/plan_tally.h"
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

Json describe(const Plan& plan) {
  const auto file = [](const PlannedFile& each) {
    return Json{{"path", path_text(each.path)}, {"bytes", each.bytes}};
  };
  const auto tensor = [&](const PlannedTensor& each) {
    Json object = describe(each.name, each.tensor);
    object.update({{"source_dtype", each.source_type},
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
          {"types", describe(types_in(plan))},
          {"tensors", list_of(plan.tensors, tensor)},
          {"loads_in", plan.loads_in},
          {"loras", list_of(plan.merges, [](const MergeReport& each) { return json_of(each); })},
          {"notes", plan.notes},
          {"guesses", plan.notes.of_kind(Notes::Kind::guess)}};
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
                {"prefix", each.prefix}};
  };
  return dump_json(
      {{"format", inspection.origin.format},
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
       {"family",
        inspection.recognised.empty() ? Json() : Json(inspection.recognised.front().family)},
       {"recognised", list_of(inspection.recognised, recognised)},
       {"export", report_of(inspection.exported)},
       {"lora", inspection.lora ? json_of(*inspection.lora) : Json()},
       {"types", describe(inspection.types)},
       {"tensors", list_of(inspection.tensors, describe_inspected)}},
      report_indent);
}

std::string to_json(const Plan& plan) { return dump_json(describe(plan), report_indent); }

std::string to_json(const Plan& plan, const Summary& summary) {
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
  return dump_json(document, report_indent);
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
                    {"tensors", verification.tensors},
                    {"bytes", verification.bytes}},
                   report_indent);
}

}  // namespace weightcast
