#pragma once

// Text to image with an exported Stable Diffusion 1, 2 or XL, or latent-consistency pipeline:
//
//   Pipeline pipeline(open_graphs("sd-onnx"));
//   save_png(pipeline.generate({.prompts = {"a lighthouse"}, .seed = 7}).front(), "out.png");

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weightcast/embedding.h"
#include "weightcast/session.h"

namespace weightcast {

struct PipelineOptions {
  /// Used for the session of every graph. `session.shapes` must be empty.
  SessionOptions session{};
  /// Compile each part for the very shapes in use, and again when those change.
  bool is_static = false;
  /// Each adds its token to the tokenizers, and its vectors to the text encoders.
  std::vector<Embedding> embeddings{};
  bool safety_checker = true;
  /// How to fetch the safety checker's weights, if the pipeline is on the Hub.
  HubOptions hub{};
};

/// What is left empty is the pipeline's default.
struct GenerateOptions {
  std::vector<std::string> prompts{};
  /// None, one for all prompts, or one for each.
  std::vector<std::string> negative_prompts{};
  std::size_t images_per_prompt = 1;
  std::optional<std::size_t> width{};
  std::optional<std::size_t> height{};
  std::optional<std::size_t> steps{};
  std::optional<double> guidance{};
  /// The seed of torch's CPU generator, which draws all the pictures' noise. Random by default.
  std::optional<std::uint64_t> seed{};
  /// "pndm", "ddim", "euler", "euler_a", "dpm++2m", "dpm++2m_karras" or "lcm".
  std::string scheduler{};
  /// Called before the first step and after each.
  std::function<void(std::size_t done, std::size_t total)> on_step{};

  /// How many pictures are asked for. Throws `UsageError` if that is none, or thousands.
  std::size_t pictures() const;
};

struct Picture {
  std::size_t width = 0;
  std::size_t height = 0;
  /// Red, green and blue of each pixel, from the top left.
  std::vector<std::uint8_t> pixels{};
  /// Whether the safety checker has made it black.
  bool is_flagged = false;
  std::string prompt{};
  std::string negative_prompt{};
  /// The other settings needed to reproduce the picture: "Steps", "Seed" and so on.
  std::vector<std::pair<std::string, std::string>> settings{};
};

/// Generates pictures, for one thread at a time. Each part is compiled when it is first needed.
class Pipeline {
 public:
  /// `graphs` comes from `open_graphs`. Any weights that were replaced in it are used.
  explicit Pipeline(const Model& graphs, const PipelineOptions& options = {},
                    const Context& context = {});
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  /// The pictures of the first prompt, then those of the next. Throws `ValueError`, naming the
  /// part, if one gives NaN or infinity.
  std::vector<Picture> generate(const GenerateOptions& options, const Context& context = {});

  /// The ids that each text encoder is given for a prompt.
  std::vector<std::vector<std::int64_t>> tokenize(std::string_view prompt) const;

  /// What each part that has been compiled runs on.
  std::map<std::string, SessionProperties> properties() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Writes a PNG with the prompts and settings in its text chunk "parameters". The file appears
/// whole or not at all.
void save_png(const Picture& picture, const std::filesystem::path& path, bool force = false);

}  // namespace weightcast
