// The table of options, and `run_json`, which is driven by it.

#include <algorithm>
#include <set>

#include "commands/verb_table.h"
#include "core/text/json.h"
#include "helpers.h"

namespace weightcast::commands {
namespace {

using test_support::FailsWith;
using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

TEST(OptionTable, NoVerbHasAFlagTwiceOrAnOptionWithoutHelp) {
  for (const Verb& verb : verbs()) {
    if (verb.make == nullptr) continue;
    Fields fields;
    verb.make()->describe(fields);
    EXPECT_FALSE(fields.examples.empty()) << verb.name;
    std::set<std::string> flags;
    for (const Field& row : fields.rows) {
      EXPECT_FALSE(row.help.empty()) << verb.name << ' ' << row.name.usage;
      if (row.reach == Field::Reach::keys) continue;
      EXPECT_TRUE(flags.insert(row.name.flag()).second) << verb.name << ' ' << row.name.usage;
    }
  }
}

TEST(OptionTable, AMembersTypeDecidesHowItsValueIsRead) {
  std::optional<std::uint64_t> seed;
  Words globs;
  Fields fields;
  const Field single = fields.option("-s,--first-seed N", "", seed);
  const Field repeated = fields.option("--include GLOB", "", globs);
  EXPECT_THAT(fields.keys(), ElementsAre("first_seed", "include"));

  using enum Given::Type;
  single.give({"seed", none});
  EXPECT_EQ(seed, std::nullopt);
  single.give({"seed", text, "18446744073709551615"});
  EXPECT_EQ(seed, UINT64_MAX);
  repeated.give({"include", text, "a"});
  repeated.give({"include", list, "", {{"include", text, "b"}}});
  EXPECT_THAT(globs, ElementsAre("a", "b"));
  const auto giving = [&](const Given& given) { return [&single, given] { single.give(given); }; };
  EXPECT_THAT(giving({"seed", text, "-1"}), FailsWith<UsageError>("seed takes a whole number"));
  EXPECT_THAT(giving({"seed", boolean, "true"}), FailsWith<WrongType>("seed cannot be true"));
}

TEST(OptionTable, TheSchemaDescribesEachOption) {
  const Json options = parse_json(commands_json())["convert"]["options"];
  const auto find = [&](const char* key) {
    return *std::ranges::find(options, Json(key), [](const Json& each) { return each["key"]; });
  };
  EXPECT_EQ(find("source")["required"], true);
  EXPECT_EQ(find("target")["flag"], "--for");
  EXPECT_THAT(find("target")["choices"].get<Words>(), IsSupersetOf({"comfyui", "llamacpp"}));
  EXPECT_EQ(find("rules")["type"], "pair");
  EXPECT_EQ(find("rules")["repeated"], true);
}

class RunJson : public test_support::InFolder {
 protected:
  RunJson() {
    Model model;
    model.add("b.weight", test_support::random_tensor({32, 32}));
    convert(model, folder / "in.safetensors");
  }

  Json converted(const std::string& more) const {
    const std::string paths =
        dump_json({{"source", folder / "in.safetensors"}, {"out", folder / "out.gguf"}});
    return parse_json(run_json("convert", "{" + more + "," + paths.substr(1)));
  }
};

TEST_F(RunJson, RulesApplyInTheOrderOfTheText) {
  for (const char* rules : {R"({"weight": "bf16", "b": "f16"})", R"(["weight=bf16", "b=f16"])",
                            R"([["weight", "bf16"], ["b", "f16"]])"}) {
    const Json report = converted(std::string(R"("dry_run": true, "rules": )") + rules);
    EXPECT_EQ(report["tensors"][0]["dtype"], "BF16") << rules;
  }
}

TEST_F(RunJson, RefusesWhatItDoesNotUnderstand) {
  EXPECT_THAT([] { run_json("lora", "{}"); }, FailsWith<UsageError>("there is no verb 'lora'"));
  EXPECT_THAT([] { run_json("inspect", "{}"); }, FailsWith<UsageError>("inspect needs source"));
  EXPECT_THAT([] { run_json("inspect", "[]"); }, FailsWith<UsageError>("not a JSON object"));
  EXPECT_THAT([&] { converted(R"("typ": "f16")"); }, FailsWith<UsageError>("has no option 'typ'"));
  EXPECT_THAT([&] { converted(R"("force": 1)"); }, FailsWith<UsageError>("force cannot be 1"));
  EXPECT_THAT([&] { converted(R"("exported_from": "a")"); },
              FailsWith<UsageError>("exported_from goes with weights"));
  EXPECT_THAT(listing(), ElementsAre("in.safetensors"));
}

TEST_F(RunJson, ARefusedNameComesWithItsChoices) {
  try {
    converted(R"("type": "q8_0", "effort": "bets")");
    FAIL();
  } catch (const UsageError& error) {
    EXPECT_EQ(error.refused, "bets");
    EXPECT_THAT(error.choices, ElementsAre("default", "best"));
  }
}

}  // namespace
}  // namespace weightcast::commands
