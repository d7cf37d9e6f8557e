// `weightcast verify`: checks a model, and prints what is wrong with it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "commands/option_table.h"
#include "commands/source.h"
#include "commands/verb_table.h"
#include "core/text/text.h"
#include "weightcast/verify.h"

namespace weightcast::commands {
namespace {

std::string modules_text(const Verification& result, const std::string& target) {
  if (result.modules == 0) return "";
  return fmt::format("{} would load {} of {}\n", target, with_commas(result.loaded_modules),
                     counted(result.modules, "module"));
}

std::string findings_text(const Verification& result, bool is_quiet) {
  if (!result.findings.empty()) {
    return fmt::format("{}\n{} found\n", fmt::join(result.findings, "\n"),
                       counted(result.findings.size(), "problem"));
  }
  if (is_quiet) return "";
  return fmt::format("ok: {}, {}\n", counted(result.tensors, "tensor"), size_text(result.bytes));
}

struct VerifyRequest final : Request {
  std::filesystem::path source;
  std::string target;
  OpenOptions reading;

  void describe(Fields& fields) override {
    fields.option({"source", "MODEL"}, model_help, source);
    fields.option({"target", "--for TARGET"}, "Also check that it would load in", target,
                  target_names());
    fields.examples = {"verify download.ckpt", "verify flux.gguf --for comfyui"};
    describe_reading(fields, reading);
  }

  Outcome run(const Job& job) override {
    const Verification result =
        target.empty() ? verify(source, reading, job) : verify_for(target, source, reading, job);
    job.tell(result.notes);
    return {.report = job.wants_json
                          ? to_json(result)
                          : modules_text(result, target) + findings_text(result, job.is_quiet),
            .has_findings = !result.findings.empty()};
  }
};

}  // namespace

std::unique_ptr<Request> verify_request() { return std::make_unique<VerifyRequest>(); }

}  // namespace weightcast::commands
