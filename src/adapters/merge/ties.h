#pragma once

// Tied weights during a merge. A language model uses its table of tokens in several layers and
// stores it once, but an adapter may change each of those layers differently.

#include <map>
#include <string>
#include <vector>

#include "weightcast/context.h"
#include "weightcast/model.h"

namespace weightcast::adapters {

/// New values in F32, by the names of their tensors.
using Changes = std::map<std::string, Tensor>;

class Ties {
 public:
  explicit Ties(const Model& stored);

  /// The stored model, plus an entry for each layer that its architecture ties to another.
  const Model& model() const { return model_; }

  /// The tensors that are tied to `name`, itself included. A few values may be read to tell.
  std::vector<std::string> group_of(const std::string& name) const;

  /// Whether the architecture ties the tensor to another.
  bool is_known(const std::string& name) const;

  /// Whether the tensor's first axis is the vocabulary.
  bool is_per_token(const std::string& name) const;

  /// Takes a changed copy of `model()`. If the ties still hold, removes the entries that were added
  /// for them. Otherwise unties them in the config, or throws `UnsupportedError` if it cannot.
  Model settled(Model merged, const Changes& changes, const Context& context) const;

 private:
  void add_halves(const std::string& table);
  void tie(const std::string& source, const std::string& name);
  Model untied_in_config(Model merged) const;

  Model model_;
  std::vector<std::vector<std::string>> groups_;
  std::vector<std::string> added_;
  std::string head_;
  /// Tables that may be tied to a head which weightcast cannot name.
  std::vector<std::string> doubtful_;
};

}  // namespace weightcast::adapters
