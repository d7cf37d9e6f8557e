#pragma once

// Supplies the variables and functions by which a family's formulas look at one model.

#include <map>
#include <string>

#include "families/family.h"
#include "families/formula.h"
#include "weightcast/model.h"

namespace weightcast {

/// The metadata key under which ComfyUI and Lightricks' code find a model's settings.
inline constexpr const char* stored_config_key = "config";

/// The JSON object under that key. It is empty if the metadata has none.
Json stored_config(const Metadata& metadata);

/// What a family's formulas can ask about one model. The family and the model must outlive it.
class Facts {
 public:
  /// `known` holds the known fields of the config, which overrule the family's assumptions. The
  /// model may be a whole file, of which only the tensors under `prefix` count.
  Facts(const Family& family, const Model& model, Json known = {}, std::string prefix = {},
        const Slot* slot = nullptr);
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;

  const Family& family() const { return family_; }
  const Model& model() const { return model_; }
  bool is_in_pipeline() const { return is_in_pipeline_; }
  const Json& known() const { return known_; }
  /// The family's assumptions, with those of its slot in a pipeline.
  const Json& assumed() const { return assumed_; }
  const Scope& scope() const { return scope_; }

  Json operator()(const Json& data) const { return evaluate(data, scope_); }

  /// Null if there is none. The name may have the family's optional prefix where the model has not.
  const Tensor* tensor(std::string_view name) const;

 private:
  std::optional<Json> variable(std::string_view name) const;
  std::optional<Json> function(std::string_view name, const Json& arguments) const;
  const Json& indices(const std::string& pattern) const;
  Json find_indices(std::string_view pattern) const;

  const Family& family_;
  const Model& model_;
  Json known_;
  std::string prefix_;
  std::string optional_prefix_;
  Json assumed_;
  bool is_in_pipeline_;
  Scope scope_;
  mutable std::map<std::string, Json, std::less<>> values_;
  mutable std::map<std::string, Json, std::less<>> indices_;
  mutable int depth_ = 0;
};

}  // namespace weightcast
