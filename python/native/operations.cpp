// Binds the command's verbs. Each returns the document that the command prints with --json.

#include "bindings.h"
#include "core/text/text.h"
#include "io/output/output.h"
#include "open/like_folder.h"

namespace weightcast::python {
namespace {

using Path = std::filesystem::path;

/// Binds a function whose last parameter is a `Context`, as one whose last is a `Run`.
template <typename... Arguments, typename Function>
void def(nb::module_& module, const char* name, Function function) {
  module.def(name, [function](const Arguments&... arguments, const Run& run) {
    return run([&](const Context& context) { return to_json(function(arguments..., context)); });
  });
}

std::string convert_model(const Model& model, const Path& output, const ConvertOptions& options,
                          bool dry_run, const Run& run) {
  return run([&](const Context& context) {
    const Plan planned = plan(model, output, options, context);
    return dry_run ? to_json(planned) : to_json(planned, execute(planned, context));
  });
}

Inspection inspect_model(const Model& model, const std::string& prefix, bool hash, bool stats,
                         const Context& context) {
  return inspect(model, {prefix, hash, stats}, context);
}

/// Also writes a page of plots to `page`, unless that is empty.
Diff diff_models(const Model& a, const Model& b, double tolerance, const Path& page, bool force,
                 const Context& context) {
  if (!page.empty()) io::check({.files = {{page, 0}}, .replace = force});
  Diff result = diff(a, b, {tolerance}, context);
  const auto title = [](const Model& model, const char* otherwise) {
    const Path name = model.origin.path.filename();
    return name.empty() ? otherwise : path_text(name);
  };
  if (!page.empty()) io::write_whole(page, to_html(result, title(a, "A"), title(b, "B")), force);
  return result;
}

Verification verify_model(const Path& path, const std::string& target, const OpenOptions& options,
                          const Context& context) {
  return target.empty() ? verify(path, options, context)
                        : verify_for(target, path, options, context);
}

Card card_for(const Path& model, const CardOptions& options, bool dry_run, const Context& context) {
  Card card = make_card(model, options, context);
  if (!dry_run) write(card);
  return card;
}

}  // namespace

void bind_operations(nb::module_& module) {
  using std::string;
  module.def("convert", convert_model);
  module.def("fetch_like_folder", [](const Path& like, const HubOptions& options, const Run& run) {
    return run([&](const Context& context) { return fetch_like_folder(like, options, context); });
  });
  def<Model, string, bool, bool>(module, "inspect", inspect_model);
  def<Model, Model, double, Path, bool>(module, "diff", diff_models);
  def<Path, string, OpenOptions>(module, "verify", verify_model);
  def<Model, Path, LoraOptions>(module, "convert_lora", convert_lora);
  def<std::vector<Lora>, Path, LoraOptions>(module, "combine_loras", combine_loras);
  def<Model, Path, RankLimit, LoraOptions>(module, "resize_lora", resize_lora);
  def<Model, Model, Path, RankLimit, LoraOptions>(module, "extract_lora", extract_lora);
  def<string, PullOptions>(module, "pull", pull);
  def<Path, string, PushOptions>(module, "push", push);
  def<Path, CardOptions, bool>(module, "card", card_for);
}

}  // namespace weightcast::python
