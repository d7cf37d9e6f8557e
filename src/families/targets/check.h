#pragma once

// Checks whether a program would load a model, for `convert --for` and `verify --for`.

#include <map>
#include <string>

#include "families/targets/target.h"

namespace weightcast {

/// How a model lies on disk, or is about to.
struct Storage {
  std::string format;
  bool is_folder = false;
  bool is_sharded = false;
  /// The shapes in the file, for tensors whose true shape is recorded only in the metadata.
  std::map<std::string, Shape> stored_shapes{};

  Container container() const {
    return format == "gguf" ? Container::gguf : is_folder ? Container::folder : Container::file;
  }
};

/// Why the program would not load the model; empty if, as far as weightcast knows, it would.
Strings obstacles(const Target& target, const Recognition& recognition, const Storage& storage);

/// The names of the programs that are known to run the model's family and that have no obstacle.
Strings targets_that_load(const Recognition& recognition, const Storage& storage);

/// What was not checked, and what the program needs beside the file.
Strings cautions(const Target& target, const Recognition& recognition, const Storage& storage);

}  // namespace weightcast
