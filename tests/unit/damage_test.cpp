// Whatever is done to a file, opening and reading it either works or throws an Error.

#include "helpers.h"

namespace weightcast::test_support {
namespace {

class Damage : public InFolder, public ::testing::WithParamInterface<const char*> {
 protected:
  std::string sound_file() {
    Model model;
    model.metadata = {{"text", std::string("x")}, {"list", std::vector<std::int32_t>{1, 2}}};
    model.add("layer.weight", random_tensor({2, 4}));
    if (path.extension() != ".npy") {
      model.add("steps", tensor_of<std::int64_t>(DType::I64, {4}, {1, 2, 3, 4}));
    }
    convert(model, path);
    return contents(path);
  }

  void read_everything() const {
    const Model model = open(path);
    for (const NamedTensor& entry : model.tensors()) {
      if (entry.tensor.bytes() < (1 << 20)) entry.tensor.read_all();
    }
  }

  const std::filesystem::path path = folder / GetParam();
};

TEST_P(Damage, EveryTruncationIsRefused) {
  const std::string bytes = sound_file();
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    write(path, bytes.substr(0, length));
    EXPECT_THROW(read_everything(), FormatError) << "cut to " << length << " of " << bytes.size();
  }
}

TEST_P(Damage, NoChangedByteEscapesAsAnythingButAnError) {
  const std::string bytes = sound_file();
  int refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    for (const int flip : {0x01, 0x40, 0xFF}) {
      std::string changed = bytes;
      changed[at] = static_cast<char>(changed[at] ^ flip);
      write(path, changed);
      try {
        read_everything();
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

INSTANTIATE_TEST_SUITE_P(Formats, Damage,
                         ::testing::Values("m.safetensors", "m.gguf", "m.pt", "m.pdparams", "m.npz",
                                           "m.npy"));

}  // namespace
}  // namespace weightcast::test_support
