#pragma once

// Edits an OpenVINO UNet in memory so that it takes fractional timesteps.

#include "weightcast/graph.h"

namespace weightcast::diffusion {

/// optimum-intel declares a UNet's timestep as an integer, which loses the fractions that Euler's
/// scheduler has. This declares it F32 if the IR does nothing with it but copy it and convert it to
/// a float, and returns whether that is so.
bool make_timestep_a_float(LoadedGraph& unet);

}  // namespace weightcast::diffusion
