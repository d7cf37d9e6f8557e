#pragma once

// How a denoiser is sampled: its scheduler, and whether it predicts noise or v. The weights show
// neither, so both come from what the model's files state.

#include <string>
#include <string_view>

#include "families/parts.h"
#include "families/side_files.h"
#include "weightcast/notes.h"

namespace weightcast {

inline constexpr const char* scheduler_path = "scheduler/scheduler_config.json";
inline constexpr const char* prediction_key = "modelspec.prediction_type";
inline constexpr const char* prediction_setting = "prediction_type";
inline constexpr const char* zero_snr_setting = "rescale_betas_zero_snr";
inline constexpr const char* predicts_noise = "epsilon";
inline constexpr const char* predicts_v = "v_prediction";

/// The scheduler of a pipeline's folder, or null.
Json scheduler_in(const SideFiles& files);

/// A pipeline keeps its scheduler as a file, and any other model in its metadata.
void set_scheduler(Model& model, const Json& scheduler, bool as_file);

/// The family's scheduler, or null. Its prediction_type is null where models of the family differ.
Json usual_scheduler(const Model& model, const Part& denoiser);

/// Flow matching has no choice between noise and v, whatever a trainer wrote in the metadata.
bool can_predict_v(const Model& model, const Part& denoiser);

inline bool is_edm(const Json& scheduler) { return scheduler.contains("sigma_data"); }

/// The model's own scheduler, if it has one, with what its markers and metadata add. Only the
/// settings that the files state are present.
Json stated_sampling(const Model& model, const Part& denoiser);

/// The model with "epsilon" or "v" in place of whatever its files state.
Model with_prediction(const Model& model, std::string_view prediction);

/// The scheduler for a pipeline of this model: `given` if it is not null, or else the model's own
/// or the family's, set to what the model predicts. Throws `UsageError` if nothing tells that.
Json scheduler_for(const Model& model, const Part& denoiser, const Json& given, Notes& notes);

/// Sets the scheduler of an exported pipeline for the checkpoint whose denoiser it now holds.
void follow_sampling(const Model& checkpoint, Model& exported, const Context& context);

}  // namespace weightcast
