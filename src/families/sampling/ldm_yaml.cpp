#include "families/sampling/ldm_yaml.h"

#include <yaml.h>

#include <initializer_list>
#include <memory>
#include <span>

#include "core/fail.h"

namespace weightcast {
namespace {

std::string_view scalar_in(const yaml_node_t* node) {
  if (node == nullptr || node->type != YAML_SCALAR_NODE) return "";
  return {reinterpret_cast<const char*>(node->data.scalar.value), node->data.scalar.length};
}

/// Follows `keys` down through nested mappings; null if one is missing.
const yaml_node_t* node_at(yaml_document_t& document,
                           std::initializer_list<std::string_view> keys) {
  const yaml_node_t* node = yaml_document_get_root_node(&document);
  for (const std::string_view key : keys) {
    if (node == nullptr || node->type != YAML_MAPPING_NODE) return nullptr;
    const std::span pairs(node->data.mapping.pairs.start, node->data.mapping.pairs.top);
    node = nullptr;
    for (const yaml_node_pair_t& pair : pairs) {
      if (scalar_in(yaml_document_get_node(&document, pair.key)) != key) continue;
      node = yaml_document_get_node(&document, pair.value);
    }
  }
  return node;
}

}  // namespace

std::string_view prediction_in_yaml(std::string_view text) {
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> parser_owner(&parser,
                                                                              yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const yaml_char_t*>(text.data()),
                               text.size());
  yaml_document_t document;
  if (yaml_parser_load(&parser, &document) == 0) {
    fail<FormatError>("it is not valid YAML: {} on line {}",
                      parser.problem != nullptr ? parser.problem : "a fault",
                      parser.problem_mark.line + 1);
  }
  const std::unique_ptr<yaml_document_t, void (*)(yaml_document_t*)> document_owner(
      &document, yaml_document_delete);

  // SD 1 and 2 have a setting that defaults to noise, and SDXL names the class that scales.
  const std::string_view scaling = scalar_in(node_at(
      document, {"model", "params", "denoiser_config", "params", "scaling_config", "target"}));
  if (scalar_in(node_at(document, {"model", "params", "parameterization"})) == "v" ||
      scaling.ends_with(".VScaling")) {
    return "v";
  }
  const bool is_ldm = node_at(document, {"model", "params", "unet_config"}) != nullptr ||
                      node_at(document, {"model", "params", "parameterization"}) != nullptr;
  return is_ldm || scaling.ends_with(".EpsScaling") ? "epsilon" : "";
}

}  // namespace weightcast
