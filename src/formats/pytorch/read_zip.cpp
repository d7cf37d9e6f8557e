// Reads the zip archives that torch.save and torch.jit.save write.

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/limits.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/pickle/checkpoint.h"
#include "formats/pytorch/objects.h"
#include "formats/pytorch/pytorch.h"
#include "io/zip/zip.h"

namespace weightcast::pytorch {
namespace {

/// The folder that holds data.pkl. It is named after the file as it was first saved.
std::string root_of(const io::ZipArchive& zip) {
  constexpr std::string_view pickle_name = "data.pkl";
  std::vector<std::string> roots;
  for (const auto& [name, member] : zip.members()) {
    if (name == pickle_name || name.ends_with("/data.pkl")) {
      roots.push_back(name.substr(0, name.size() - pickle_name.size()));
    }
  }
  if (roots.empty()) {
    fail<FormatError>(
        "this zip archive has no data.pkl, so it is not a PyTorch checkpoint; a torch.export "
        "program cannot be read, and a zipped download must be unpacked");
  }
  if (roots.size() > 1) {
    fail<FormatError>("this zip archive holds several checkpoints: {}", quote_some(roots));
  }
  return roots.front();
}

class Archive {
 public:
  explicit Archive(const Input& input)
      : input_(input), zip_(input.bytes, input.file_name), root_(root_of(zip_)) {}

  Model read() {
    if (input_.strict) zip_.report_crcs(input_.context);
    pickle::Pickle data = parse("data");
    pickle::Tree tree = flatten(data, "data");
    const bool is_torchscript = zip_.members().contains(root_ + "constants.pkl");
    if (is_torchscript) {
      // A frozen module keeps its weights here, under the names that its code uses.
      const pickle::Pickle constants = parse("constants");
      for (auto& leaf : flatten(constants, "constants").tensors) {
        leaf.path = {"CONSTANTS.c" + leaf.path.name, {}};
        tree.tensors.push_back(std::move(leaf));
      }
      data.globals.insert(constants.globals.begin(), constants.globals.end());
    }
    Model model = pickle::assemble(data, tree, input_.options);
    if (is_torchscript) model.origin.format = "torchscript";
    return model;
  }

 private:
  std::optional<std::string> text_of(const std::string& name) const {
    if (!zip_.members().contains(root_ + name)) return std::nullopt;
    const SharedBytes bytes = zip_.open(root_ + name);
    located(quote(name), [&] { limits::check(bytes->size(), limits::field_bytes, "byte"); });
    return bytes->read_string(0, bytes->size());
  }

  pickle::Pickle parse(const std::string& stem) const {
    return located(stem + ".pkl", [&] { return pickle::parse(zip_.open(root_ + stem + ".pkl")); });
  }

  std::endian byte_order() const {
    const std::string order = text_of("byteorder").value_or("little");
    if (order != "little" && order != "big") {
      fail<FormatError>("unknown byte order {}", quote(order));
    }
    return order == "big" ? std::endian::big : std::endian::little;
  }

  pickle::Tree flatten(const pickle::Pickle& pickle, const std::string& folder) {
    const auto load = [&](const StorageId& storage) {
      return zip_.open(root_ + folder + "/" + storage.key);
    };
    const bool raw = input_.options.raw;
    return flatten_objects(
        pickle, {pickle, load, byte_order(), raw}, raw,
        [&](std::string_view class_name) { return declared_weights(class_name); });
  }

  /// Looks the class up in the archive's source code, which is only ever searched as text.
  std::optional<std::set<std::string>> declared_weights(std::string_view class_name) {
    static const Pattern lists(
        R"(^[^\n]*\n\s*__parameters__ = \[([^\n]*)\]\n\s*__buffers__ = \[([^\n]*)\])");
    static const Pattern quoted(R"re("([^"]*)"(.*))re");
    const std::size_t dot = class_name.rfind('.');
    std::string file(class_name.substr(0, dot));
    std::ranges::replace(file, '.', '/');
    const auto [known, is_new] = sources_.try_emplace(file);
    if (is_new) known->second = text_of("code/" + file + ".py").value_or("");

    const std::string_view source = known->second;
    const std::size_t start = source.find(fmt::format("class {}(", class_name.substr(dot + 1)));
    const auto declared =
        start == std::string_view::npos ? std::nullopt : lists.groups_in(source.substr(start));
    if (!declared) return std::nullopt;
    std::set<std::string> names;
    for (const std::string_view list : *declared) {
      for (auto next = quoted.groups_in(list); next; next = quoted.groups_in(next->back())) {
        names.emplace(next->front());
      }
    }
    return names;
  }

  const Input& input_;
  io::ZipArchive zip_;
  std::string root_;
  std::map<std::string, std::string> sources_;
};

}  // namespace

Model read_zip(const Input& input) {
  // Such a file is many small archives end to end, and would pass for the last of them.
  if (input.file_name.ends_with(".distcp")) {
    fail<UnsupportedError>(
        "this is part of a distributed checkpoint; merge it first with "
        "python -m torch.distributed.checkpoint.format_utils dcp_to_torch");
  }
  return Archive(input).read();
}

}  // namespace weightcast::pytorch
