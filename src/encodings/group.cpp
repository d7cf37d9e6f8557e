// Finds each quantized weight's companions, such as its scales, and joins them into one tensor.
// Marks the weights of unknown schemes as undecoded.

#include <array>
#include <map>
#include <set>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "encodings/grouping.h"
#include "encodings/layer.h"
#include "encodings/methods.h"
#include "encodings/scheme.h"
#include "encodings/spelling.h"
#include "encodings/undecoded.h"

namespace weightcast::encodings {
namespace {

// Scales of activations are kept with the weight, but do not affect its value.
constexpr std::array activation_names{"scale_input",  "input_scale",      "input_zero_point",
                                      "output_scale", "activation_scale", "input_scale_ub"};

/// Schemes that store no tensor called "weight", by the name of the one that holds their codes.
constexpr auto foreign_schemes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".qweight", "GPTQ, AWQ or SVDQuant"},
    {".weight_packed", "compressed-tensors' packing"},
    {".weight._data", "quanto"},
    {".weight._data._data", "quanto"},
    {"._weight_qdata", "torchao"},
    {".W_q", "HQQ"},
    {".q_weight", "ExLlama"},
    {"_proj_blocks", "gpt-oss's MXFP4"},
});

/// The names of tensors that may stand beside a weight without affecting its value.
const Pattern& bystanders() {
  static const Pattern names(
      "^((e_score_correction_)?bias|running_(mean|var)|num_batches_tracked|"
      "([kqv]|prob)_(scale|zero_point)|logit_scale|scale_shift_table|scaled_fp8)$");
  return names;
}

bool sounds_like_a_scale(std::string_view name) {
  static const Pattern words("scale|zero|absmax|quant|g_idx|SCB");
  return words.found_in(name);
}

Json object_in(const Json& parent, std::string_view key) {
  const auto found = parent.find(key);
  return found != parent.end() && found->is_object() ? *found : Json();
}

class Grouper {
 public:
  explicit Grouper(const Model& stored) : stored_(stored) {
    for (const NamedTensor& entry : stored.tensors()) {
      names_.insert(entry.name);
      has_settings_ = has_settings_ || entry.name.ends_with(settings_name);
      if (entry.name.ends_with(marker_name) && entry.tensor.elements() <= 2) {
        markers_.push_back({entry.name, entry.tensor});
      }
    }
    // GGUF's types explain themselves, whatever the model was made from.
    if (stored.config && stored.origin.format != "gguf") {
      config_ = quantization_config_in(parse_python_json(*stored.config));
      unknown_ = unknown_in_config(config_);
    }
    if (const auto found = stored.metadata.find(descriptions_key); found != stored.metadata.end()) {
      descriptions_ = located(descriptions_key, [&] {
        return object_in(parse_python_json(to_text(found->second)), "layers");
      });
    }
  }

  /// Nothing if no tensor is encoded.
  std::optional<Model> run() {
    for (const NamedTensor& entry : stored_.tensors()) {
      if (entry.name.ends_with("weight")) {
        located(tensor_label(entry.name), [&] { visit_weight(entry.name); });
      }
      if (!replaced_.contains(entry.name) && holds_codes(entry.tensor)) check_bare_parameter(entry);
      for (const auto& [suffix, scheme] : foreign_schemes) {
        if (entry.name.ends_with(suffix) && info(entry.tensor.dtype()).block_bytes != 2) {
          refuse(entry.name, scheme);
        }
      }
    }
    if (!unknown_.empty()) refuse_by_config();
    if (replaced_.empty()) return std::nullopt;
    Model model = stored_.without_tensors();
    if (is_described_) model.metadata.erase(descriptions_key);
    for (NamedTensor entry : stored_.tensors()) {
      if (absorbed_.contains(entry.name)) continue;
      if (const auto found = replaced_.find(entry.name); found != replaced_.end()) {
        entry.tensor = found->second;
      }
      model.add(std::move(entry));
    }
    return model;
  }

 private:
  std::optional<Encoding::Part> marker_over(std::string_view prefix) const {
    std::optional<Encoding::Part> nearest;
    for (const Encoding::Part& marker : markers_) {
      const std::string_view scope(marker.name.data(), marker.name.size() - marker_name.size());
      if (prefix.starts_with(scope) && (!nearest || nearest->name.size() < marker.name.size())) {
        nearest = marker;
      }
    }
    return nearest;
  }

  void visit_weight(const std::string& name) {
    const std::string prefix = name.substr(0, name.size() - std::string_view("weight").size());
    if (!prefix.empty() && !prefix.ends_with('.') && !prefix.ends_with('_')) return;
    const Tensor& weight = stored_.at(name);
    if (weight.encoding() != nullptr || !weight.source().obstacle().empty()) return;
    const Json description = description_in(descriptions_, prefix.substr(0, prefix.size() - 1));
    const std::optional<Encoding::Part> marker = marker_over(prefix);
    Layer layer(
        stored_, prefix,
        {description, config_, marker.has_value(), has_settings_ || !descriptions_.empty()});
    try {
      const std::optional<Match> match = unknown_.empty() ? decode(layer) : std::nullopt;
      check_nothing_is_left(layer, prefix, match.has_value());
      if (!match) return;
      Encoding encoding{std::string(match->scheme->name), layer.parts()};
      if (!description.is_null()) encoding.description = dump_json(description);
      if (layer.has("scale_weight")) encoding.marker = marker;
      absorb(prefix, encoding);
      replaced_.emplace(
          name, encoded(match->decoding.values, std::move(encoding), match->decoding.rewrite));
    } catch (const UnsupportedError& error) {
      refuse(name, unknown_.empty() ? error.what() : unknown_);
    }
  }

  struct Match {
    const Scheme* scheme;
    Decoding decoding;
  };

  static std::optional<Match> decode(Layer& layer) {
    try {
      const std::string unknown = unknown_in_description(layer.take_settings());
      for (const Scheme* scheme : schemes) {
        std::optional<Decoding> decoding = scheme->decode(layer);
        if (!decoding) continue;
        if (!unknown.empty()) throw UnsupportedError(unknown);
        for (const char* name : activation_names) layer.take_any(name);
        return Match{scheme, *std::move(decoding)};
      }
      if (layer.format().empty()) return std::nullopt;
      fail<UnsupportedError>("ComfyUI's format {} on {} codes", quote(layer.format()),
                             name_of(layer.weight().dtype()));
    } catch (const Json::exception& error) {
      fail<FormatError>("its quantization settings are damaged ({})", printable(error.what()));
    }
  }

  /// Whether `rest`, after a weight's prefix, names a tensor of some layer further down.
  bool is_of_another_layer(const std::string& prefix, std::string_view rest) const {
    constexpr std::size_t none = std::string_view::npos;
    if (rest.find('.') == none || rest.starts_with("weight")) return false;
    if (!prefix.ends_with('.')) return true;
    for (std::size_t end = rest.find('.'); end != none; end = rest.find('.', end + 1)) {
      if (names_.contains(fmt::format("{}{}.weight", prefix, rest.substr(0, end)))) return true;
    }
    return false;
  }

  /// Refuses a weight that has a companion which no scheme took. Whatever the companion is called,
  /// the weight's values may be wrong without it.
  void check_nothing_is_left(const Layer& layer, const std::string& prefix, bool is_decoded) const {
    const Tensor& weight = layer.weight();
    const bool is_coded = is_decoded || holds_codes(weight);
    if (!is_coded && (config_.empty() || weight.shape().size() < 2)) return;
    for (auto it = names_.lower_bound(prefix); it != names_.end() && it->starts_with(prefix);
         ++it) {
      const std::string_view rest = it->substr(prefix.size());
      const bool is_taken = std::ranges::count(layer.parts(), rest, &Encoding::Part::name) > 0;
      if (is_taken || bystanders().found_in(rest) || is_of_another_layer(prefix, rest)) continue;
      // A float weight needs no companion, and a plain cast to FP8 also casts the layer's other
      // tensors. In both cases only a name that suggests a scale is suspect.
      const bool is_cast =
          !is_decoded && is_fp8(weight.dtype()) && layer.find(rest)->dtype() == weight.dtype();
      if ((!is_coded || is_cast) && !sounds_like_a_scale(rest)) continue;
      fail<UnsupportedError>("{} codes beside {}", name_of(weight.dtype()), quote(rest));
    }
  }

  /// Refuses every tensor of codes, since the config is not understood. If there are none, a
  /// named scheme may have changed the floats, as a rotation does, so the matrices are refused.
  void refuse_by_config() {
    for (const NamedTensor& entry : stored_.tensors()) {
      const bool is_index = entry.tensor.dtype() == DType::I64;
      if (holds_codes(entry.tensor) && !is_index) refuse(entry.name, unknown_);
    }
    if (!replaced_.empty() || method_of(config_).empty()) return;
    for (const NamedTensor& entry : stored_.tensors()) {
      if (entry.tensor.shape().size() < 2) continue;
      refuse(entry.name, unknown_ + " (if its weights are plain, take that out of config.json)");
    }
  }

  /// Refuses codes that are not called "weight", such as fused experts, if they have a scale. The
  /// name of such a scale is the parameter's own name with a suffix.
  void check_bare_parameter(const NamedTensor& entry) {
    static const Pattern companion(R"(^[._](weight_)?(scale|absmax|quant_state|zero_point))");
    for (auto it = names_.upper_bound(entry.name);
         it != names_.end() && it->starts_with(entry.name); ++it) {
      if (!companion.found_in(it->substr(entry.name.size()))) continue;
      return refuse(entry.name,
                    fmt::format("{} codes beside {}", name_of(entry.tensor.dtype()), quote(*it)));
    }
  }

  void absorb(const std::string& prefix, const Encoding& encoding) {
    for (const Encoding::Part& part : std::span(encoding.parts).subspan(1)) {
      absorbed_.insert(prefix + part.name);
    }
    if (encoding.marker) absorbed_.insert(encoding.marker->name);
    is_described_ = is_described_ || !encoding.description.empty();
  }

  void refuse(const std::string& name, std::string_view scheme) {
    const Tensor& tensor = stored_.at(name);
    const std::string reason = fmt::format(
        "it is quantized in a way that weightcast does not know: {}. --raw copies the stored "
        "tensors as they are",
        scheme);
    // A copy would rewrite ComfyUI's metadata and lose this layer's description from it.
    const bool can_be_copied = descriptions_.empty();
    replaced_.emplace(name, can_be_copied ? undecoded({name, tensor}, reason)
                                          : unreadable(tensor.dtype(), tensor.shape(), reason));
  }

  const Model& stored_;
  std::set<std::string_view> names_;
  std::vector<Encoding::Part> markers_;
  Json config_;
  /// What is not understood in `config_`; empty if all is.
  std::string unknown_;
  Json descriptions_;
  bool has_settings_ = false;
  bool is_described_ = false;
  std::map<std::string, Tensor> replaced_;
  std::set<std::string> absorbed_;
};

}  // namespace

Model group(Model stored) {
  std::optional<Model> grouped = Grouper(stored).run();
  return grouped ? *std::move(grouped) : std::move(stored);
}

}  // namespace weightcast::encodings
