#include "sharing/push_review.h"

#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"
#include "core/text/private_data.h"
#include "core/text/redactor.h"
#include "open/folders/file_names.h"
#include "open/opening.h"
#include "sharing/path_filter.h"

namespace weightcast {
namespace {

/// Only the ends of a binary file are searched, since formats keep their text before or after the
/// data.
constexpr std::uint64_t bytes_at_each_end = std::uint64_t{4} << 20;

/// The text chunks of a PNG, where ComfyUI puts its graphs.
Metadata text_of_picture(std::string_view bytes) {
  constexpr std::string_view signature = "\x89PNG\r\n\x1A\n";
  constexpr std::size_t framing = 12;  // A chunk's length, type and CRC.
  Metadata texts;
  if (!bytes.starts_with(signature)) return texts;
  for (std::size_t at = signature.size(); at + framing <= bytes.size();) {
    std::size_t length = 0;
    for (const char byte : bytes.substr(at, 4)) length = length << 8 | std::uint8_t(byte);
    const std::string_view type = bytes.substr(at + 4, 4);
    const std::string_view data = bytes.substr(at + 8, length);
    if (type == "tEXt" || type == "iTXt") {
      texts.emplace(data.substr(0, data.find('\0')),
                    std::string(data.substr(data.rfind('\0') + 1)));
    }
    at += framing + length;
  }
  return texts;
}

/// Empty for a file that is no model, which may still be pushed.
Metadata metadata_in_file(const std::filesystem::path& path, Context context) try {
  context.on_warning = nullptr;
  return Opening{{.raw = true}, context}.file(path).metadata;
} catch (const Cancelled&) {
  throw;
} catch (const Error&) {
  return {};
}

Redactor::Findings private_data_in(const FileToReview& file, const Context& context) {
  const std::uint64_t size = file.bytes->size();
  const std::string head = file.bytes->read_string(0, std::min(size, bytes_at_each_end));
  Redactor redactor;
  // The first bytes of weights can pass for wide text.
  const bool may_be_weights = head.find('\0') != std::string::npos && parse_file_name(file.name);
  if (starts_as_text(head) && !may_be_weights && size <= limits::text_bytes) {
    redactor.clean_file(file.name, searchable_text(file.bytes->read_string(0, size)));
    return redactor.findings();
  }
  Metadata metadata = text_of_picture(head);
  if (metadata.empty() && !file.path.empty()) metadata = metadata_in_file(file.path, context);
  redactor.clean(metadata);
  Redactor::Findings found = redactor.findings();
  const std::uint64_t rest = std::min(size - head.size(), bytes_at_each_end);
  if (found.credentials.empty() &&
      (private_data::has_credential_in_binary(head) ||
       private_data::has_credential_in_binary(file.bytes->read_string(size - rest, rest)))) {
    found.credentials.insert(file.name);
  }
  return found;
}

/// Adds the places to `all`, each with its file's name in front.
void add_places(Redactor::Places& all, const Redactor::Places& places, const std::string& file) {
  for (const std::string& place : places) {
    const bool has_name = place == file || place.starts_with(file + ": ");
    all.insert(has_name ? place : fmt::format("{}: {}", file, place));
  }
}

}  // namespace

void review_before_push(const std::vector<FileToReview>& files,
                        const std::vector<std::string>& not_secret, const Context& context) {
  Globs vouched_for = path_globs(not_secret);
  Redactor::Findings all;
  for (const FileToReview& file : files) {
    context.throw_if_cancelled();
    if (private_data::is_vocabulary_file(file.name)) continue;
    const Redactor::Findings found = private_data_in(file, context);
    if (!vouched_for.match(file.name)) add_places(all.credentials, found.credentials, file.name);
    add_places(all.local_paths, found.local_paths, file.name);
    add_places(all.local_paths, found.followed_paths, file.name);
    add_places(all.workflows, found.workflows, file.name);
  }
  if (!all.credentials.empty()) {
    fail<UsageError>(
        "nothing was sent, because of a credential in {}. 'weightcast convert' to a new folder "
        "takes it out of weights and text, and --exclude leaves a file out; if it is no secret, "
        "pass --not-secret with the file's name",
        quote_places(all.credentials));
  }
  if (!all.workflows.empty()) {
    context.warn(fmt::format(
        "publishing ComfyUI's graph, with its prompts, in {}; 'weightcast convert --unset KEY' "
        "writes a model without it",
        quote_places(all.workflows)));
  }
  if (!all.local_paths.empty()) {
    context.warn(fmt::format(
        "publishing the local paths in {}; 'weightcast convert' writes a model without them",
        quote_places(all.local_paths)));
  }
}

}  // namespace weightcast
