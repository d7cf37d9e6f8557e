// Binds the option structs, and the parsers of option values that Python shares with the command.

#include "bindings.h"
#include "commands/lora_argument.h"
#include "commands/option_values.h"
#include "core/text/text.h"
#include "transforms/edit.h"

namespace weightcast::python {
namespace {

void bind_reading(nb::module_& module) {
  nb::class_<HubOptions>(module, "HubOptions")
      .def(nb::init())
      .def_rw("revision", &HubOptions::revision)
      .def_rw("token", &HubOptions::token)
      .def_rw("no_stored_token", &HubOptions::no_stored_token)
      .def_rw("cache_dir", &HubOptions::cache)
      .def_rw("offline", &HubOptions::offline)
      .def_rw("force_download", &HubOptions::force_download);
  nb::class_<LinearOverrides>(module, "LinearOverrides")
      .def(nb::init<std::vector<std::string>, std::vector<std::string>>());
  nb::class_<OpenOptions>(module, "OpenOptions")
      .def(nb::init())
      .def_rw("raw", &OpenOptions::raw)
      .def_rw("root", &OpenOptions::root)
      .def_rw("ema", &OpenOptions::ema)
      .def_rw("component", &OpenOptions::component)
      .def_rw("variant", &OpenOptions::variant)
      .def_rw("prediction", &OpenOptions::prediction)
      .def_rw("paddle_layout", &OpenOptions::paddle_layout)
      .def_rw("overrides", &OpenOptions::overrides)
      .def_rw("hub", &OpenOptions::hub)
      .def_rw("no_cache", &OpenOptions::no_cache);
}

void bind_converting(nb::module_& module) {
  using Options = ConvertOptions;
  nb::class_<Lora>(module, "Lora")
      .def(nb::init<Model, double, std::optional<double>>(), nb::arg(), nb::arg(), nb::arg().none())
      .def_rw("lora_alpha", &Lora::alpha)
      .def_rw("altered_base", &Lora::altered_base);
  nb::class_<Options>(module, "ConvertOptions")
      .def(nb::init())
      .def_rw("type", &Options::type)
      .def_rw("size", &Options::size)
      .def_rw("effort", &Options::effort)
      .def_rw("imatrix", &Options::imatrix)
      .def_rw("graph_name", &Options::graph_name)
      .def_rw("loras", &Options::loras)
      .def_rw("allow_unmatched", &Options::allow_unmatched)
      .def_rw("target", &Options::target)
      .def_rw("layout", &Options::layout)
      .def_rw("like", &Options::like)
      .def_rw("include", &Options::include)
      .def_rw("exclude", &Options::exclude)
      .def_rw("unset", &Options::unset)
      .def_rw("overrides", &Options::overrides)
      .def_rw("shard_size", &Options::shard_size)
      .def_rw("format", &Options::format)
      .def_rw("force", &Options::force)
      .def("add_rule", [](Options& options, const std::string& pattern,
                          const std::string& type) { options.rules.push_back({pattern, type}); })
      .def("add_rename", [](Options& options, const std::string& from,
                            const std::string& to) { options.renames.push_back({from, to}); })
      .def("set_clamp", [](Options& options, double limit) { options.clamp = Clamp{limit}; })
      .def("set_metadata", [](Options& options, const std::string& key, std::string_view type,
                              std::string_view text) {
        options.set.insert_or_assign(key, parse_setting(key, type, text));
      });
  // The path is returned as text, since pathlib would take a slash out of hf://.
  module.def("parse_lora", [](const std::filesystem::path& text) {
    const LoraArgument argument = parse_lora_argument(path_text(text));
    return nb::make_tuple(text_of(path_text(argument.path)), argument.strength,
                          argument.text_strength);
  });
  module.def("parse_size", parse_size);
}

void bind_loras(nb::module_& module) {
  module.def("open_lora", [](const std::filesystem::path& path, const OpenOptions& options,
                             const Run& run) {
    return run([&](const Context& context) { return open_lora(path, options, context); });
  });
  nb::class_<LoraOptions>(module, "LoraOptions")
      .def(nb::init())
      .def_rw("dialect", &LoraOptions::dialect)
      .def_rw("base", &LoraOptions::base)
      .def_rw("type", &LoraOptions::type)
      .def_rw("word", &LoraOptions::word)
      .def_rw("component", &LoraOptions::component)
      .def_rw("allow_unmatched", &LoraOptions::allow_unmatched)
      .def_rw("lora_alpha", &LoraOptions::alpha)
      .def_rw("altered_base", &LoraOptions::altered_base)
      .def_rw("force", &LoraOptions::force);
  nb::class_<RankLimit>(module, "RankLimit")
      .def(nb::init<std::optional<std::uint64_t>, std::optional<double>>(), nb::arg().none(),
           nb::arg().none());
}

void bind_hub(nb::module_& module) {
  nb::class_<CardOptions>(module, "CardOptions")
      .def(nb::init<std::string, std::string, std::string>());
  nb::class_<PullOptions>(module, "PullOptions")
      .def(nb::init())
      .def_rw("to", &PullOptions::to)
      .def_rw("include", &PullOptions::include)
      .def_rw("exclude", &PullOptions::exclude)
      .def_rw("model_only", &PullOptions::model_only)
      .def_rw("component", &PullOptions::component)
      .def_rw("variant", &PullOptions::variant)
      .def_rw("hub", &PullOptions::hub);
  nb::class_<PushOptions>(module, "PushOptions")
      .def(nb::init())
      .def_rw("message", &PushOptions::message)
      .def_rw("private", &PushOptions::is_private)
      .def_rw("include", &PushOptions::include)
      .def_rw("exclude", &PushOptions::exclude)
      .def_rw("card", &PushOptions::card, nb::for_setter(nb::arg().none()))
      .def_rw("dry_run", &PushOptions::dry_run)
      .def_rw("rivals", &PushOptions::rivals)
      .def_rw("not_secret", &PushOptions::not_secret)
      .def_rw("hub", &PushOptions::hub);
}

}  // namespace

void bind_options(nb::module_& module) {
  bind_reading(module);
  bind_converting(module);
  bind_loras(module);
  bind_hub(module);
}

}  // namespace weightcast::python
