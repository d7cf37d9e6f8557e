#pragma once

// The factory of each scheduler. Each takes a config that holds only the settings that it reads.

#include "diffusion/schedulers/scheduler.h"

namespace weightcast::diffusion {

std::unique_ptr<Scheduler> make_pndm(const Config& config, std::size_t steps);
std::unique_ptr<Scheduler> make_ddim(const Config& config, std::size_t steps);
std::unique_ptr<Scheduler> make_lcm(const Config& config, std::size_t steps);
std::unique_ptr<Scheduler> make_euler(const Config& config, std::size_t steps);
std::unique_ptr<Scheduler> make_euler_ancestral(const Config& config, std::size_t steps);
std::unique_ptr<Scheduler> make_dpm(const Config& config, std::size_t steps);

}  // namespace weightcast::diffusion
