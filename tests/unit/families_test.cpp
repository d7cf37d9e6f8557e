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
           {R"({"name": "a", "adaptors": {}})", "'adaptors' is no field"},
           {R"({"name": "a", "programs": {"forge": {"file": "all"}}})", "'file': 'all' is no"},
           {R"({"name": "a", "gguf": {"keys": [["k"]]}})", "is not a key"},
           {R"({"name": "a", "pipeline": {"components": {"vae": {}}}})", "'vae' has no prefix"}}) {
    const char* description = text;
    EXPECT_THAT([&] { describing({description}); }, FailsWith<FormatError>(message));
  }
}

TEST(Description, AnUnknownKeyInAnInnerObjectIsPassedOverWithAWarning) {
  std::vector<std::string> warnings;
  const Context context{.on_warning = [&](const std::string& text) { warnings.push_back(text); }};
  const Json text = Json::parse(R"({"name": "a", "adapters": {"note": "", "alike": ["x"]}})");
  EXPECT_THAT(parse_family(text, context).adapters.alike, ElementsAre("x"));
  EXPECT_THAT(warnings, ElementsAre(testing::HasSubstr("'note'")));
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

constexpr const char* toy = R"({"name": "toy", "title": "Toy", "modules": ["stem", "blocks.*.mlp"],
                                "signs": {"original": ["stem.weight"]}})";

TEST(Accounting, EveryBuiltInFamilyListsItsTensors) {
  for (const Family* family : families({})) {
    const bool lists_them = !family->names.empty() || !family->modules.empty();
    EXPECT_TRUE(family->namings.empty() || lists_them) << family->name;
  }
}

TEST(Accounting, AFurtherWeightMakesARelative) {
  const Model model =
      with_matrices({"x.stem.weight", "x.blocks.0.mlp.weight", "x.blocks.0.ip.weight"});
  const Recognised found = recognise(model, describing({toy})).at(0);
  EXPECT_EQ(found.family, "toy-like");
  EXPECT_EQ(found.title, "Relative of Toy");
  EXPECT_EQ(found.relative_of, "toy");
  EXPECT_THAT(found.unknown_tensors, ElementsAre("x.blocks.0.ip.weight"));
}

TEST(Accounting, WhatIsNoWeightMakesNone) {
  const Model model = with_matrices(
      {"stem.weight", "model_ema.stemweight", "betas", "sqrt_alphas_cumprod", "posterior_variance",
       "model_sampling.sigmas", "a.comfy_attention.config", "a.position_ids", "__x0__", "v_pred"});
  EXPECT_THAT(families_in(model, describing({toy})), ElementsAre("toy"));
}

TEST(Accounting, AModelOfMostlyOtherWeightsIsUnknown) {
  EXPECT_THAT(families_in(with_matrices({"stem.weight", "stems.weight", "posterior_net.weight"}),
                          describing({toy})),
              IsEmpty());
}

TEST(Accounting, TheFamilyThatKnowsTheMostWinsOverAnEarlierOne) {
  const Context context = describing(
      {R"({"name": "more", "modules": ["stem", "audio"], "signs": {"original": ["audio.weight"]}})",
       toy});
  EXPECT_THAT(families_in(with_matrices({"stem.weight", "audio.weight"}), context),
              ElementsAre("more"));
  EXPECT_THAT(families_in(with_matrices({"stem.weight", "audio.weight", "new.weight"}), context),
              ElementsAre("more-like"));
}

TEST(Accounting, AModuleOfAnotherFamilyIsNoPartOfItsOwn) {
  const Context context = describing(
      {toy,
       R"({"name": "host", "modules": ["head", "trunk"], "signs": {"original": ["head.weight"]}})"});
  EXPECT_THAT(families_in(with_matrices({"head.weight", "trunk.stem.weight"}), context),
              ElementsAre("host"));
  EXPECT_THAT(families_in(with_matrices({"head.weight", "other.stem.weight"}), context),
              ElementsAre("host", "toy"));
}

/// The layers that are sensitive, in a model of no family whose matrices have these rows.
Strings sensitive_among(std::initializer_list<std::pair<const char*, std::uint64_t>> layers) {
  Model model;
  for (const auto& [name, rows] : layers) {
    model.add(std::string(name) + ".weight", test_support::random_tensor({rows, 64}));
  }
  const Recognition recognition(model, Context());
  Strings names;
  for (const NamedTensor& entry : model.tensors()) {
    if (recognition.of(entry).care == Care::none) continue;
    names.push_back(entry.name.substr(0, entry.name.rfind('.')));
  }
  return names;
}

TEST(Structure, KeepsWhatLiesAroundTheBlocksAndWhatIsNarrow) {
  EXPECT_THAT(
      sensitive_among({{"first", 64},
                       {"time.mlp.0", 64},
                       {"text_refiner.0.attn", 64},
                       {"blocks.0.attn", 192},
                       {"blocks.0.kv", 16},
                       {"blocks.0.choose", 8},
                       {"blocks.0.modulation.1", 384},
                       {"single_blocks.3.mlp", 64},
                       {"embed_tokens", 100},
                       {"lm_head", 100},
                       {"last.linear", 64}}),
      ElementsAre("first", "time.mlp.0", "text_refiner.0.attn", "blocks.0.choose", "last.linear"));
}

TEST(Structure, QuantizesTheMainStackWhateverItIsCalled) {
  EXPECT_THAT(
      sensitive_among(
          {{"refiner.blocks.0.attn", 64}, {"refiner.blocks.0.mlp", 64}, {"refiner.out", 64}}),
      ElementsAre("refiner.out"));
}

TEST(Structure, ShowsNothingWithoutBlocks) {
  EXPECT_THAT(sensitive_among({{"first", 64}, {"layers.0", 64}, {"layers.1.fc", 64}}), IsEmpty());
}

}  // namespace
}  // namespace weightcast
