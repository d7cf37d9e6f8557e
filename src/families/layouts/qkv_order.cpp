#include "families/layouts/qkv_order.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/translate.h"
#include "transforms/rows.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

enum class QkvOrder : std::uint8_t { unknown, stacked, interleaved };

/// The fused projections of one part whose family leaves their order open.
class FusedProjections {
 public:
  FusedProjections(const Model& model, const std::vector<Part>& parts) : model_(model) {
    const auto part = std::ranges::find_if(parts, [](const Part& each) {
      return each.side() == Side::native && !each.family->uncertain_qkv.tensors.empty();
    });
    if (part == parts.end()) return;
    const UncertainQkv& rule = part->family->uncertain_qkv;
    const Json size = Facts(*part->family, model, {}, part->prefix)(rule.head_size);
    head_size_ = size.is_number_unsigned() ? size.get<std::uint64_t>() : 0;
    config_ = known_config(model, *part);
    has_makers_config_ = field_of(config_, "_class_name") == rule.interleaved_in;
    const Pattern pattern = Pattern::any_glob(rule.tensors);
    for (const NamedTensor& entry : model.tensors()) {
      if (owner_of(entry.name, parts) == &*part && pattern.found_in(entry.name)) {
        names_.push_back(entry.name);
      }
    }
    std::ranges::sort(names_);
  }

  bool empty() const { return names_.empty(); }

  QkvOrder order(Notes& notes) const {
    if (const QkvOrder stated = stated_order(); stated != QkvOrder::unknown) return stated;
    if (const QkvOrder seen = order_of_values(); seen != QkvOrder::unknown) return seen;
    if (has_makers_config_) return QkvOrder::interleaved;
    if (model_.origin.files.size() > 1 || config_.is_object()) {
      fail<UsageError>(
          "nothing shows whether {} has q, k and v stacked, as single files do, or interleaved "
          "head by head, as the maker's shards do; state it with --qkv stacked or --qkv "
          "interleaved",
          quote(names_.front()));
    }
    notes.add(
        "read q, k and v as stacked, as every program reads a single file; for a file joined from "
        "the maker's shards, pass --qkv interleaved",
        Notes::Kind::guess);
    return QkvOrder::stacked;
  }

  Model reordered(QkvOrder order) const {
    Model result = model_.without_tensors();
    for (NamedTensor entry : model_.tensors()) {
      if (std::ranges::binary_search(names_, entry.name)) {
        entry.tensor = located(tensor_label(entry.name), [&] {
          return reordered_qkv(entry.tensor, head_size_, order == QkvOrder::interleaved);
        });
      }
      result.add(std::move(entry));
    }
    result.metadata[qkv_order_key] = order == QkvOrder::stacked ? "stacked" : "interleaved";
    return result;
  }

 private:
  QkvOrder stated_order() const {
    std::string stated = text_at(model_.metadata, qkv_order_key);
    // SGLang's key, whose other value is "native".
    const Json& layout = field_of(config_, "checkpoint_qkv_layout");
    if (stated.empty() && layout.is_string()) stated = layout;
    if (!stated.empty()) return stated == "interleaved" ? QkvOrder::interleaved : QkvOrder::stacked;
    // A config of diffusers beside these names shows that weightcast has joined the projections.
    const bool was_joined = config_.contains("num_refiner_layers") && !has_makers_config_;
    return was_joined ? QkvOrder::stacked : QkvOrder::unknown;
  }

  /// Trained q, k and v differ in size, so the heads' sizes form three groups in the true order.
  QkvOrder order_of_values() const {
    const Tensor& weight = *model_.find(names_.front());
    const std::uint64_t heads = head_size_ == 0 ? 0 : rows_of(weight) / head_size_ / 3;
    if (heads < 2) return QkvOrder::unknown;
    std::array<std::vector<double>, 3> stacked, interleaved;
    for (std::uint64_t i = 0; i < 3 * heads; ++i) {
      const std::vector<float> head = to_floats(slice_rows(weight, {i * head_size_, head_size_}));
      const double size =
          std::sqrt(std::inner_product(head.begin(), head.end(), head.begin(), 0.0));
      stacked[i / heads].push_back(size);
      interleaved[i % 3].push_back(size);
    }
    // How much likelier the sizes are if they are interleaved.
    constexpr double decisive = 1e4;
    const double odds =
        std::pow(scatter(stacked) / scatter(interleaved), 1.5 * static_cast<double>(heads - 1));
    if (odds > decisive) return QkvOrder::interleaved;
    return odds < 1 / decisive ? QkvOrder::stacked : QkvOrder::unknown;
  }

  /// The sum of the squared distances from each group's mean.
  static double scatter(const std::array<std::vector<double>, 3>& groups) {
    double sum = 0;
    for (const std::vector<double>& group : groups) {
      const double mean =
          std::reduce(group.begin(), group.end()) / static_cast<double>(group.size());
      for (const double value : group) sum += (value - mean) * (value - mean);
    }
    return sum;
  }

  const Model& model_;
  std::vector<std::string> names_;
  std::uint64_t head_size_ = 0;
  Json config_;
  bool has_makers_config_ = false;
};

}  // namespace

void state_qkv_order(const std::string& order, Model& model) {
  if (order != "stacked" && order != "interleaved") {
    fail<UsageError>("--qkv takes stacked or interleaved, not {}", quote(order));
  }
  model.metadata[qkv_order_key] = order;
}

std::optional<Model> with_qkv_stacked(const Model& model, const std::vector<Part>& parts,
                                      Notes& notes) {
  const FusedProjections projections(model, parts);
  if (projections.empty() || projections.order(notes) == QkvOrder::stacked) return std::nullopt;
  return projections.reordered(QkvOrder::stacked);
}

Model with_qkv_interleaved(const Model& model, const std::vector<Part>& parts) {
  return FusedProjections(model, parts).reordered(QkvOrder::interleaved);
}

}  // namespace weightcast
