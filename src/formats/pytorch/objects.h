#pragma once

// Finds the tensors among PyTorch's pickled objects, including whole and TorchScript modules.

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "formats/pickle/tree.h"
#include "formats/pytorch/tensors.h"

namespace weightcast::pytorch {

/// The attributes that a TorchScript class declares as parameters and buffers, if it is a module.
using ScriptedWeights =
    std::function<std::optional<std::set<std::string>>(std::string_view class_name)>;

/// The tensors and values of a pickle that torch.save wrote. Unless `raw`, a whole module gives the
/// names that its state_dict() would.
pickle::Tree flatten_objects(const pickle::Pickle& pickle, TensorBuilder tensors, bool raw,
                             const ScriptedWeights& scripted_weights = {});

}  // namespace weightcast::pytorch
