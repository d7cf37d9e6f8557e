// Binds the option structs: each to its rows of the shared table, and to what only Python has.

#include "commands/lora_argument.h"
#include "commands/option_table.h"
#include "core/text/text.h"
#include "keywords.h"
#include "weightcast/generate.h"

namespace weightcast::python {
namespace {

void conversion_keywords(Keywords& keywords, ConvertOptions& options) {
  describe_types(keywords, options);
  describe_layout(keywords, options);
  describe_unmatched(keywords, options.allow_unmatched);
  describe_edits(keywords, options);
  describe_files(keywords, options);
  describe_force(keywords, options.force);
  describe_overrides(keywords, options.overrides);
  keywords.read("graph_name", options.graph_name);
}

/// What is stated about one adapter, for a `Lora` or for `LoraOptions`.
template <typename Facts>
void fact_keywords(Keywords& keywords, Facts& facts) {
  keywords.read("lora_alpha", facts.alpha);
  keywords.read("altered_base", facts.altered_base);
}

void lora_keywords(Keywords& keywords, LoraOptions& options) {
  describe_embedding(keywords, options);
  describe_lora_output(keywords, options);
  fact_keywords(keywords, options);
}

void pull_keywords(Keywords& keywords, PullOptions& options) {
  describe_pull(keywords, options);
  describe_downloading(keywords, options.hub);
}

void push_keywords(Keywords& keywords, PushOptions& options) {
  describe_push(keywords, options);
  describe_downloading(keywords, options.hub);
}

void picture_keywords(Keywords& keywords, GenerateOptions& options) {
  keywords.read("prompts", options.prompts);
  keywords.read("negative_prompts", options.negative_prompts);
  keywords.read("images_per_prompt", options.images_per_prompt);
  keywords.read("width", options.width);
  keywords.read("height", options.height);
  keywords.read("steps", options.steps);
  keywords.read("guidance", options.guidance);
  keywords.read("scheduler", options.scheduler);
  keywords.read("seed", options.seed);
}

void bind_loras(nb::module_& module) {
  nb::class_<Lora>(module, "Lora")
      .def(
          "__init__",
          [](Lora* self, Model weights, double strength, std::optional<double> text_strength,
             const nb::object& facts) {
            Lora lora{std::move(weights), strength, text_strength};
            Keywords keywords(facts);
            fact_keywords(keywords, lora);
            new (self) Lora(std::move(lora));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  // The path is returned as text, since pathlib would take a slash out of hf://.
  module.def("parse_lora", [](const std::filesystem::path& text) {
    const LoraArgument argument = parse_lora_argument(path_text(text));
    return nb::make_tuple(text_of(path_text(argument.path)), argument.strength,
                          argument.text_strength);
  });
  module.def("open_lora", [](const std::filesystem::path& path, const OpenOptions& options,
                             const Run& run) {
    return run([&](const Context& context) { return open_lora(path, options, context); });
  });
}

}  // namespace

// The members bound here are those that the package works out itself, as by opening a model.
void bind_options(nb::module_& module) {
  bind_loras(module);
  bind_keywords<HubOptions>(module, "HubOptions", describe_downloading);
  bind_keywords<LinearOverrides>(module, "LinearOverrides", describe_overrides);
  bind_keywords<OpenOptions>(module, "OpenOptions", describe_reading)
      .def_rw("paddle_layout", &OpenOptions::paddle_layout);
  bind_keywords<ConvertOptions>(module, "ConvertOptions", conversion_keywords)
      .def_rw("loras", &ConvertOptions::loras)
      .def_rw("like", &ConvertOptions::like);
  bind_keywords<LoraOptions>(module, "LoraOptions", lora_keywords)
      .def_rw("base", &LoraOptions::base);
  bind_keywords<RankLimit>(module, "RankLimit", describe_rank);
  bind_keywords<CardOptions>(module, "CardOptions", describe_card);
  bind_keywords<PullOptions>(module, "PullOptions", pull_keywords);
  bind_keywords<PushOptions>(module, "PushOptions", push_keywords)
      .def_rw("card", &PushOptions::card, nb::for_setter(nb::arg().none()));
  bind_keywords<SessionOptions>(module, "SessionOptions", describe_session)
      .def_rw("shapes", &SessionOptions::shapes);
  bind_keywords<GenerateOptions>(module, "GenerateOptions", picture_keywords);
}

}  // namespace weightcast::python
