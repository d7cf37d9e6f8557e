#include "families/roles.h"

#include "helpers.h"

namespace weightcast::test_support {
namespace {

TEST(Roles, AreKnownAcrossNamings) {
  using enum Role;
  const std::vector<std::pair<std::string, Role>> expected{
      {"encoder.block.0.layer.0.SelfAttention.v.weight", value},
      {"encoder.block.0.layer.0.SelfAttention.o.weight", attention_output},
      {"encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", position_table},
      {"encoder.block.0.layer.1.DenseReluDense.wo.weight", down},
      {"shared.weight", token_embedding},
      {"lm_head.weight", head},
      {"output.weight", head},
      {"blk.3.attn_output.weight", attention_output},
      {"blk.3.ffn_gate_inp.weight", router},
      {"model.layers.0.mlp.gate_proj.weight", linear},
      {"model.layers.0.mlp.down_proj.weight", down},
      {"double_blocks.0.img_attn.qkv.weight", fused_qkv},
      {"double_blocks.0.img_attn.proj.weight", attention_output},
      {"double_blocks.0.img_mlp.2.weight", down},
      {"transformer_blocks.0.attn.to_v.weight", value},
      {"transformer_blocks.0.attn.to_out.0.weight", attention_output},
      {"transformer_blocks.0.ff.net.2.weight", down},
      {"transformer_blocks.0.norm1.linear.weight", linear},
      {"transformer_blocks.0.scale_shift_table", parameter},
      {"time_embedding.linear_1.weight", linear},
      {"text_model.embeddings.position_embedding.weight", position_table},
      {"class_embedding.weight", other_embedding},
      {"blocks.0.ffn.2.weight", down},
      {"blocks.0.norm_q.weight", norm},
      {"h.0.attn.bias", bias},
      {"mystery.weight", unknown_matrix},
  };
  Model model;
  for (const auto& [name, role] : expected) model.add(name, random_tensor({2, 2}));
  const Roles roles(model);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(roles.of(model.tensors()[i]), expected[i].second) << expected[i].first;
  }
}

TEST(Roles, ABiasProvesALinearLayer) {
  Model model;
  model.add("class_embedding.weight", random_tensor({2, 2}));
  model.add("class_embedding.bias", random_tensor({2}));
  EXPECT_EQ(Roles(model).of(model.tensors()[0]), Role::linear);
}

}  // namespace
}  // namespace weightcast::test_support
