// Makes a model card: fills in the front matter, and writes the body unless someone has edited it.

#include "weightcast/card.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/private_data.h"
#include "core/text/redactor.h"
#include "core/text/text.h"
#include "families/family.h"
#include "hub/address.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/hidden.h"
#include "io/zip/crc.h"
#include "open/open_remote.h"
#include "sharing/card_facts.h"
#include "sharing/front_matter.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Goes by the name of the architecture and of the base model, which each family's `hub` matches.
HubEntry family_of(const CardFacts& facts, const Context& context) {
  if (facts.library == "transformers") return {};
  // An owner's name says nothing of a model.
  const std::string base = facts.base_model.substr(facts.base_model.find('/') + 1);
  const std::string words = lowercase(facts.architecture + " " + base);
  const HubEntry* best = nullptr;
  for (const Family* family : families(context)) {
    const HubEntry& entry = family->hub;
    if (entry.pattern.empty() || (best != nullptr && best->rank <= entry.rank)) continue;
    if (Pattern(entry.pattern).found_in(words)) best = &entry;
  }
  if (best != nullptr) return *best;
  const bool draws = facts.library == "diffusers" && (facts.is_lora || !facts.prompt.empty());
  return {"", "", draws ? "text-to-image" : ""};
}

const char* relation_of(const CardFacts& facts) {
  if (facts.is_lora) return "adapter";
  return facts.quantized_types.empty() ? "finetune" : "quantized";
}

std::vector<std::string> with_tags(std::vector<std::string> tags, const CardFacts& facts,
                                   const HubEntry& family) {
  const auto add = [&](const std::string& tag, bool applies = true) {
    if (applies && !tag.empty() && std::ranges::count(tags, tag) == 0) tags.push_back(tag);
  };
  add(family.task);
  add(facts.library);
  add("lora", facts.is_lora);
  add("dreambooth", facts.is_pipeline && !facts.prompt.empty());
  add("quantized", !facts.quantized_types.empty());
  add("gguf", std::ranges::any_of(facts.files, &CardFile::is_gguf));
  add(family.tag);
  add("template:sd-lora", facts.is_lora && family.task == "text-to-image");
  add("weightcast", tags.empty());  // Empty front matter would be taken for text.
  return tags;
}

bool is_license(std::string_view text) {
  static const Pattern id(R"(^[a-z0-9][a-z0-9.+_-]*$)");
  return id.found_in(text);
}

/// The Hub id in what --base-model gave; empty for a local path, which the Hub would refuse.
std::string base_model_from(const std::string& given, Notes& notes) {
  if (hub::has_scheme(given)) return hub::parse_address(given).id();
  const std::optional<hub::Address> address = hub::parse_short_address(given);
  if (address) return address->id();
  if (given.empty() || (hub::is_name(given) && !io::exists(path_from_text(given)))) return given;
  notes.add("left out the base model " + quote(given) + ", which is not an id on the Hub");
  return "";
}

/// PEFT and trainers write the path that they loaded from, as the base model and after a colon in
/// a tag.
void drop_local_paths(FrontMatter& front, const std::string& key, Notes& notes) {
  static const Pattern labelled(R"(^((?:base_model:(?:\w\w+:)?)?)(.*)$)");
  const std::vector<std::string> written = front.list(key);
  std::vector<std::string> kept;
  for (const std::string& item : written) {
    const auto parts = labelled.groups_in(item).value_or(std::vector<std::string_view>(2));
    if (parts[1] != redaction && !private_data::is_local_path("path", parts[1])) {
      kept.push_back(item);
    } else if (const std::string id = private_data::cached_repository(parts[1]); !id.empty()) {
      kept.push_back(fmt::format("{}{}", parts[0], id));
    }
  }
  if (kept == written) return;
  notes.add("left out the local paths in the card's " + quote(key));
  front.erase(key);
  if (kept.size() == 1 && key == "base_model") {
    front.set(key, kept.front());
  } else if (!kept.empty()) {
    front.set_list(key, kept);
  }
}

/// Appends the body's checksum, by which a later run can tell whether anyone has edited it.
std::string sealed(std::string_view body) {
  return fmt::format("{}\n<!-- Kept up to date by weightcast until it is edited: {:08x} -->\n",
                     body, io::continue_crc(0, std::as_bytes(std::span(body))));
}

bool is_blank(std::string_view body) {
  return body.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

bool is_ours_to_write(std::string_view body) {
  return is_blank(body) || body == sealed(body.substr(0, body.rfind("\n<!--")));
}

}  // namespace

std::string card_text(CardFacts facts, const CardOptions& options, std::string_view readme,
                      Notes& notes, const Context& context) {
  const std::string license = lowercase(options.license);
  if (!license.empty() && !is_license(license)) {
    fail<UsageError>("--license takes the Hub's name for one, such as apache-2.0, and not {}",
                     quote(options.license));
  }
  FrontMatter front(readme);
  for (const char* key : {"base_model", "tags"}) drop_local_paths(front, key, notes);
  // An option overrules what the card says, and the card overrules what was found in the files.
  const auto settle = [&](const std::string& key, const std::string& found,
                          const std::string& given = "") {
    if (!given.empty()) front.set(key, given);
    if (!found.empty() && front.list(key).empty()) front.set(key, found);
    return front.value(key);
  };

  const std::string base = base_model_from(options.base_model, notes);
  if (facts.base_model == facts.repository) facts.base_model.clear();
  facts.base_model = settle("base_model", facts.base_model, base);
  // If the weights could not be read, what an earlier card says of them is kept.
  const bool is_informed = facts.parameters > 0;
  if (facts.base_model.empty()) {
    notes.add("the card names no base model; --base-model gives it one");
  } else if (base.empty() && front.list("base_model").size() > 1 && !facts.is_lora) {
    settle("base_model_relation", "merge");
  } else {
    settle("base_model_relation", relation_of(facts),
           base.empty() || !is_informed ? "" : relation_of(facts));
  }
  facts.prompt = settle("instance_prompt", facts.prompt, options.prompt);
  // "other" would need the licence's own name and link beside it.
  const auto usable = [](const std::string& id) {
    return is_license(id) && id != "other" ? id : "";
  };
  facts.license = settle("license", usable(facts.license), license);
  if (facts.license.empty() && facts.license_of && hub::parse_short_address(facts.base_model)) {
    facts.license = settle("license", usable(facts.license_of(facts.base_model)));
    if (!facts.license.empty()) notes.add("took the base model's licence, " + facts.license);
  }
  if (facts.license.empty()) {
    notes.add("the card names no licence; --license gives it one");
  }

  const HubEntry family = family_of(facts, context);
  settle("library_name", facts.library);
  const std::string task = settle("pipeline_tag", family.task);
  front.set_list("tags", with_tags(front.list("tags"), facts, family));
  if (is_ours_to_write(readme) && (is_informed || is_blank(readme))) {
    return front.text() + sealed(card_body(facts, task));
  }
  notes.add("kept the text of README.md, and only filled in its front matter");
  return front.text().append(readme);
}

Card make_card(const fs::path& model, const CardOptions& options, const Context& context) {
  require_local(model, "card");
  const CardFacts facts = facts_about(model, context);
  Card card{(io::is_folder(model) ? model : model.parent_path()) / card_name};
  const std::string old = io::exists(card.path) ? io::read_text(card.path) : "";
  card.text = located(path_label(card.path),
                      [&] { return card_text(facts, options, old, card.notes, context); });
  return card;
}

void write(const Card& card) {
  io::sweep(io::parent_of(card.path));
  io::write_text(card.path, card.text);
}

}  // namespace weightcast
