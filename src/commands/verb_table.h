#pragma once

// The list of the verbs. Each is a `Request`: a struct of arguments that can list them, and run.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "commands/fields.h"
#include "commands/job.h"

namespace weightcast::commands {

struct Outcome {
  /// A JSON document if the job wants one, or else text for people.
  std::string report;
  /// Whether a result is in place, so that a report that cannot be printed is no failure.
  bool has_delivered = false;
  /// Whether a check found something, for which the command's status is 1.
  bool has_findings = false;
};

struct Request {
  virtual ~Request() = default;

  /// Lists the verb's arguments and options, bound to the members.
  virtual void describe(Fields& fields) = 0;
  virtual Outcome run(const Job& job) = 0;
};

struct Verb {
  const char* name;
  const char* summary;
  /// Null for a group of verbs, which has its examples here.
  std::unique_ptr<Request> (*make)();
  Words examples{};
};

/// Every verb and group of verbs, in the order of --help.
std::vector<Verb> verbs();

/// Throws `UsageError` if there is no such verb.
std::unique_ptr<Request> make_request(std::string_view verb);

std::unique_ptr<Request> inspect_request();
std::unique_ptr<Request> convert_request();
std::unique_ptr<Request> diff_request();
std::unique_ptr<Request> verify_request();
std::unique_ptr<Request> lora_convert_request();
std::unique_ptr<Request> lora_combine_request();
std::unique_ptr<Request> lora_resize_request();
std::unique_ptr<Request> lora_extract_request();
std::unique_ptr<Request> pull_request();
std::unique_ptr<Request> push_request();
std::unique_ptr<Request> card_request();
std::unique_ptr<Request> run_request();
std::unique_ptr<Request> generate_request();

}  // namespace weightcast::commands
