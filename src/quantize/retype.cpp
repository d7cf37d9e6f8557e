#include "quantize/retype.h"

#include <algorithm>
#include <map>

#include "core/derived_tensors.h"
#include "core/place.h"
#include "encodings/layer.h"
#include "encodings/spelling.h"
#include "encodings/undecoded.h"
#include "families/paddle_layout.h"
#include "formats/table.h"
#include "quantize/importance.h"
#include "quantize/size_budget.h"
#include "quantize/type_choice.h"
#include "quantize/widen.h"
#include "transforms/amended.h"
#include "transforms/encode.h"

namespace weightcast {
namespace {

bool holds(const Writer& writer, DType dtype, bool is_encoded) {
  return is_encoded ? writer.holds_encodings : writer.holds(dtype);
}

void check_recipe(std::string_view name, const Format& format) {
  if (name.empty() || lowercase(name) == "keep") return;
  const Recipe recipe = find_recipe(name, format.writer->holds_encodings);
  if (holds(*format.writer, recipe.base, recipe.scheme != nullptr)) return;
  std::vector<std::string_view> others;
  for (const Format& other : formats()) {
    if (other.writer != nullptr && holds(*other.writer, recipe.base, recipe.scheme != nullptr)) {
      others.push_back(other.name);
    }
  }
  fail<UsageError>("{} cannot hold {}; write {} instead", format.name, recipe.name,
                   fmt::join(others, " or "));
}

bool is_thorough(std::string_view effort) {
  const std::string name = lowercase(effort);
  if (!name.empty() && name != "default" && name != "best") {
    fail_choice(effort, {"default", "best"}, "--effort is default or best, not {}", quote(effort));
  }
  return name == "best";
}

void warn_of_idle_search(const Model& model, const std::vector<TypeChoice>& choices,
                         const ConvertOptions& options, const Context& context) {
  bool heeds_effort = false;
  bool heeds_importance = false;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (!will_be_quantized(model.tensors()[i].tensor, choices[i])) continue;
    heeds_effort = heeds_effort || choices[i].scheme == nullptr;
    heeds_importance = true;
  }
  const bool has_type = !options.type.empty() && options.size == 0;
  const std::string why =
      fmt::format("changes nothing {}: it acts on tensors quantized to GGUF's types",
                  has_type ? "for " + options.type : "here");
  if (!heeds_effort && is_thorough(options.effort)) context.warn(fmt::format("--effort {}", why));
  if (!heeds_importance && !options.imatrix.empty()) {
    context.warn(fmt::format("--imatrix {}, NVFP4 or MXFP8", why));
  }
}

/// Refuses the tensors that stay as they are stored, if the format cannot hold them so.
void check_held(const Model& model, const std::vector<TypeChoice>& choices, const Format& format) {
  // A GGUF may keep whatever came from another GGUF, such as FP8 or weights with llama.cpp's
  // scales.
  const bool is_from_its_like = format.name == "gguf" && model.origin.format == format.name;
  std::vector<std::string> names;
  std::string_view type;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const Tensor& tensor = model.tensors()[i].tensor;
    const Encoding* encoding = tensor.encoding();
    const bool is_held =
        (is_from_its_like || holds(*format.writer, tensor.dtype(), encoding != nullptr)) &&
        (encoding == nullptr || encoding->portable);
    if (choices[i].dtype || is_held || (!names.empty() && tensor.stored_type() != type)) continue;
    type = tensor.stored_type();
    names.push_back(model.tensors()[i].name);
  }
  if (names.empty()) return;
  const Kind kind = info(model.at(names.front()).dtype()).kind;
  const bool can_be_cast = kind == Kind::floating || kind == Kind::quantized;
  const std::string_view former = former_type(model.at(names.front()));
  const std::string_view smaller =
      former.empty() || !format.writer->holds_encodings ? "f16" : former;
  on_tensor(model.origin.path, names.front(), [&] {
    fail<UnsupportedError>(
        "{} cannot hold {}{}; {}", format.name, type,
        names.size() > 1 ? ", the type also of " + quote_some(std::span(names).subspan(1)) : "",
        can_be_cast
            ? fmt::format("pass --type f32 to keep every value, or a smaller type such as {}",
                          smaller)
            : "such tensors are never cast, so leave them out with --exclude or write "
              "another format");
  });
}

/// The gguf package reads BF16 as rows of bytes, and one BF16 scalar makes it refuse the whole
/// file.
void widen_bf16_scalars(const Model& model, std::vector<TypeChoice>& choices, Notes& notes) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const Tensor& tensor = model.tensors()[i].tensor;
    if (!tensor.shape().empty() || choices[i].dtype.value_or(tensor.dtype()) != DType::BF16) {
      continue;
    }
    choices[i] = {DType::F32, "a scalar cannot be BF16"};
    names.push_back(model.tensors()[i].name);
  }
  if (names.empty()) return;
  notes.add(fmt::format("wrote {} as F32, since the gguf package cannot read a BF16 scalar",
                        quote_some(names)));
}

/// Whether every tensor goes to the output as it is, under its own name.
bool only_copies(const ConvertOptions& options) {
  return options.type.empty() && options.rules.empty() && !options.clamp && options.loras.empty() &&
         options.include.empty() && options.exclude.empty() && options.renames.empty() &&
         options.target.empty();
}

/// `stored` is the tensor as it was read, and `oriented` the same after any transposing.
std::optional<Tensor> recoded(const Tensor& stored, const Tensor& oriented,
                              const TypeChoice& choice, std::optional<Clamp> clamp,
                              const Search& search) {
  if (has_its_scheme(stored, choice)) {
    const Encoding* encoding = oriented.encoding();
    if (choice.scheme != &encodings::fp8 || encoding == nullptr ||
        encodings::spelling_of(*encoding) != encodings::Spelling::marker) {
      return std::nullopt;
    }
    return encodings::encoded(oriented,
                              encodings::respelled(*encoding, encodings::Spelling::tensor));
  }
  if (choice.scheme != nullptr) return encode_as(oriented, *choice.scheme, clamp, search);
  const DTypeInfo& type = info(stored.dtype());
  const bool is_encoded = stored.encoding() != nullptr;
  if (choice.dtype && (*choice.dtype != type.dtype || is_encoded)) {
    return recode(oriented, *choice.dtype, clamp, search);
  }
  if (will_be_quantized(stored, choice) && (search.is_thorough || !search.importance.empty())) {
    return recode(oriented, type.dtype, clamp, search);
  }
  if (clamp && !is_encoded && type.kind == Kind::floating && type.largest > 0 &&
      (choice.dtype || !choice.by_rule)) {
    return recode(oriented, type.dtype, clamp);
  }
  return std::nullopt;
}

}  // namespace

Model retype(const Recognition& known, const Format& format, const ConvertOptions& options,
             const Loader* loader, SizeBudget* budget, F16Checks& checks,
             std::vector<TensorRecord>& records, Notes& notes, const Context& context) {
  const Model& model = known.model();
  if (only_copies(options) && format.writer->holds_encodings) {
    if (const std::optional<Model> stored = encodings::with_stored_codes(model)) {
      return retype({*stored, context}, format, options, loader, budget, checks, records, notes,
                    context);
    }
  }
  if (options.clamp && !(options.clamp->limit > 0)) {
    fail<UsageError>("the limit of --clamp must be above 0");
  }
  if (model.origin.is_raw && (!options.type.empty() || !options.rules.empty() || options.clamp)) {
    fail<UsageError>(
        "--raw only copies: apart from their scales, stored tensors cannot be cast or quantized");
  }
  check_recipe(options.type, format);
  const bool thorough = is_thorough(options.effort);
  for (const Rule& rule : options.rules) check_recipe(rule.type, format);
  const TypeLimits limits{format.writer->wants_f32_parameters, loader, !options.target.empty()};
  std::vector<TypeChoice> choices = choose_types(known, options, limits, notes, context);
  // A matrix of unknown orientation can still be written to Paddle, since it needs no transposing.
  std::optional<Model> as_stored;
  if (format.has_paddle_layout) as_stored = with_stored_orientation(model);
  for (const NamedTensor& entry : (as_stored ? *as_stored : model).tensors()) {
    on_tensor(model.origin.path, entry.name, [&] { require_readable(entry.tensor); });
  }
  if (limits.f32_parameters) widen_bf16_scalars(model, choices, notes);
  check_held(model, choices, format);
  const Importance importance(options.imatrix, known, choices, context);
  if (budget != nullptr) {
    budget->assign(known, choices, limits, importance, thorough, notes, context);
  }
  warn_of_idle_search(model, choices, options, context);
  if (!options.clamp || options.clamp->limit > info(DType::F16).largest) {
    widen_what_does_not_fit(model, choices, checks, context);
  }
  widen_what_underflows(model, choices, notes, context);

  // Transposing comes first: it reads across rows, which would repeat a cast's work.
  std::optional<Model> for_paddle;
  if (format.has_paddle_layout && !model.origin.is_raw) {
    for_paddle = to_paddle_layout(model, options.overrides, notes, context);
  }
  const Model& oriented = for_paddle ? *for_paddle : model;
  Model result = model.without_tensors();
  importance.report(choices, result.metadata, notes);
  std::map<std::tuple<std::string_view, DType, const encodings::Scheme*>, Tensor>
      made;  // Tied tensors stay tied.
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const Tensor& source = model.tensors()[i].tensor;
    const NamedTensor& turned = oriented.tensors()[i];
    NamedTensor entry = turned;
    const std::optional<Tensor> changed = on_tensor(model.origin.path, entry.name, [&] {
      return recoded(source, entry.tensor, choices[i], options.clamp,
                     {thorough, importance.of_columns(i)});
    });
    if (changed) {
      const std::string_view first_name = turned.tied_to ? *turned.tied_to : turned.name;
      entry.tensor = made.try_emplace({first_name, changed->dtype(), choices[i].scheme}, *changed)
                         .first->second;
    }
    const std::optional<Amendment> amendment = amendment_of(turned.tensor);
    TensorRecord& record = records.emplace_back(TensorRecord{
        entry.name, source, entry.tensor, std::move(choices[i]), changed || amendment});
    if (amendment) {
      if (model.origin.is_raw && encodings::holds_codes(amendment->original)) {
        fail<UsageError>("--raw parts codes from their scales, so no LoRA can be merged into them");
      }
      record.patch = {entry.name, amendment->original, amendment->values, entry.tensor};
    }
    result.add(std::move(entry));
  }
  return result;
}

std::string mix_in(std::span<const TensorRecord> records, std::string_view type) {
  const auto follows_it = [](const TypeChoice& choice) {
    return choice.dtype && info(*choice.dtype).kind == Kind::quantized && !choice.by_rule;
  };
  if (type.empty() || std::ranges::none_of(records, follows_it, &TensorRecord::choice)) return {};
  const Recipe recipe = find_recipe(type);
  return std::string(recipe.is_mix() ? recipe.name : "");
}

}  // namespace weightcast
