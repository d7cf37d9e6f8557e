#include "io/relay.h"

#include <utility>

namespace weightcast::io {

Relay::Relay() {
  context_.on_warning = [this](const std::string& message) {
    const std::scoped_lock lock(mutex_);
    warnings_.push_back(message);
  };
  context_.on_progress = [this](const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    activity_ = progress.activity;
    progress_ = {{}, progress.done, progress.total};
  };
  context_.cancelled = [this] { return cancelled_.load(); };
}

void Relay::pass_warnings(const Context& owner) {
  std::unique_lock lock(mutex_);
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
  lock.unlock();
  for (const std::string& message : warnings) owner.warn(message);
}

bool Relay::pass_progress(const Context& owner) {
  std::unique_lock lock(mutex_);
  const std::string activity = activity_;
  const Progress progress{activity, progress_.done, progress_.total};
  lock.unlock();
  if (progress.done >= progress.total) return false;
  if (owner.on_progress) owner.on_progress(progress);
  return true;
}

const Context& AmbientContext::get() {
  static const Context silent;
  const Context* ambient = Ambient<const Context>::get();
  return ambient != nullptr ? *ambient : silent;
}

}  // namespace weightcast::io
