// Reading the descriptions of families, and recognising models by them.

#include "families/built_in.h"
#include "families/recognition.h"
#include "helpers.h"

namespace weightcast {
namespace {

using test_support::FailsWith;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// A context with the user's families that these texts describe.
Context describing(std::initializer_list<const char*> texts) {
  Context context;
  for (const char* text : texts) {
    context.families.push_back(std::make_shared<Family>(parse_family(Json::parse(text), context)));
  }
  return context;
}

Model with_matrices(const Strings& names) {
  Model model;
  for (const std::string& name : names) model.add(name, test_support::random_tensor({4, 4}));
  return model;
}

Strings families_in(const Model& model, const Context& context = {}) {
  Strings names;
  for (const Recognised& each : recognise(model, context)) names.push_back(each.family);
  return names;
}

TEST(Description, EachBuiltInOneAgreesWithItsOutline) {
  EXPECT_EQ(families({}).size(), built_in_outlines().size());
  for (const Family* family : families({})) {
    for (const Naming& naming : family->namings) {
      const Model model = with_matrices({"some.prefix." + naming.anchor});
      EXPECT_THAT(families_anchored_in(model, {}), ::testing::Contains(family)) << family->name;
    }
  }
}

TEST(Description, NoneIsNeededForAModelWithoutAnAnchor) {
  EXPECT_THAT(families_anchored_in(with_matrices({"stem.weight", "xhead.modulation"}), {}),
              IsEmpty());
}

TEST(Description, InheritsAllButWhatNamesItsParent) {
  const Context context = describing(
      {R"({"name": "a", "title": "A", "purpose": "vae", "f32": ["x"], "ranks": {"p": 3, "q": 5},
           "signs": {"original": ["s"]}, "programs": {"forge": {"file": "either"}}})",
       R"({"name": "b", "extends": "a", "ranks": {"p": null, "r": 2}})"});
  EXPECT_EQ(find_family("a", context)->program("forge").file, Takes::either);
  const Family& child = *find_family("b", context);
  EXPECT_EQ(child.title, "b");
  EXPECT_EQ(child.purpose, Purpose::vae);
  EXPECT_THAT(child.f32, ElementsAre("x"));
  EXPECT_EQ(child.ranks, (ByName<std::uint64_t>{{"q", 5}, {"r", 2}}));
  EXPECT_THAT(child.namings, IsEmpty());
  EXPECT_EQ(child.program("forge").file, Takes::nothing);
}

TEST(Description, AFaultIsRefusedWithItsPlace) {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"([])", "must be a JSON object"},
           {R"({"title": "A"})", "has no name"},
           {R"({"name": "a", "purpose": "art"})", "'art' is no purpose"},
           {R"({"name": "a", "ranks": {"x": "3"}})", "'ranks': 'x': it must be a JSON number"},
           {R"({"name": "a", "adapters": {"alik": []}})", "'adapters': 'alik' is no field"},
           {R"({"name": "a", "programs": {"forge": {"file": "all"}}})", "'file': 'all' is no"},
           {R"({"name": "a", "gguf": {"keys": [["k"]]}})", "is not a key"},
           {R"({"name": "a", "pipeline": {"components": {"vae": {}}}})", "'vae' has no prefix"}}) {
    const char* description = text;
    EXPECT_THAT([&] { describing({description}); }, FailsWith<FormatError>(message));
  }
}

TEST(Recognition, TheLastFamilyGivenIsTriedFirstUnlessAnotherIsBeforeIt) {
  const Model model = with_matrices({"stem.weight"});
  const char* second = R"({"name": "b", "signs": {"original": ["stem.weight"]}})";
  const Context plain =
      describing({R"({"name": "a", "signs": {"original": ["stem.weight"]}})", second});
  EXPECT_THAT(families_in(model, plain), ElementsAre("b"));
  const Context ordered = describing(
      {R"({"name": "a", "before": ["b"], "signs": {"original": ["stem.weight"]}})", second});
  EXPECT_THAT(families_in(model, ordered), ElementsAre("a"));
}

TEST(Recognition, FindsAModelThatLacksItsOptionalPrefix) {
  const Model model = with_matrices({"embeddings.token_embedding.weight", "final_layer_norm.weight",
                                     "encoder.layers.0.self_attn.q_proj.weight"});
  EXPECT_THAT(families_in(model), ElementsAre("clip"));
}

TEST(Recognition, GivesATensorTheSameTraitInEitherNaming) {
  const Context context = describing({R"({
      "name": "toy", "signs": {"original": ["stem.weight"], "diffusers": ["embedder.weight"]},
      "names": [["stem", "embedder"], ["layer.{n}.mlp", "blocks.{n}.ff"]], "sensitive": ["stem.*"],
      "roles": {"down": ["*.mlp.weight"]}, "mixes": {"Q4_K_M": {"down": "=block == 7 and 'Q8_0'"}}})"});
  for (const Model& model : {with_matrices({"net.stem.weight", "net.layer.7.mlp.weight"}),
                             with_matrices({"embedder.weight", "blocks.7.ff.weight"})}) {
    const Recognition recognition(model, context);
    EXPECT_EQ(recognition.of(model.tensors()[0]).care, Care::sensitive);
    const Trait trait = recognition.of(model.tensors()[1]);
    EXPECT_EQ(trait.name, "layer.7.mlp.weight");
    EXPECT_EQ(recognition.type_in(find_recipe("q4_k_m"), trait), DType::Q8_0);
  }
}

}  // namespace
}  // namespace weightcast
