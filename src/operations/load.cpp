#include "weightcast/load.h"

#include "core/derived_tensors.h"
#include "io/relay.h"
#include "operations/arrange.h"
#include "operations/chunk_pass.h"
#include "operations/place.h"
#include "operations/retype.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

Model arranged(const Model& model, const ConvertOptions& options, std::vector<std::string>& notes,
               const Context& context) {
  const auto in = [&](Container container) {
    std::vector<std::string> more;
    Model result = arrange(model, options, container, container == Container::folder, more, context)
                       .model.value_or(model);
    notes.insert(notes.end(), more.begin(), more.end());
    return result;
  };
  if (options.layout != "diffusers" && options.layout != "transformers") return in(Container::file);
  try {
    return in(Container::folder);
  } catch (const UsageError&) {
    // Only the config could not be had, or else this fails too.
    return in(Container::file);
  }
}

}  // namespace

Model transform(const Model& model, const ConvertOptions& options, const Context& context) {
  static const Writer holds_all{.holds = [](DType /*any*/) { return true; },
                                .holds_encodings = true};
  static const Format memory{.name = "memory", .writer = &holds_all};
  const io::AmbientContext ambient(context);
  std::vector<std::string> notes = model.origin.notes;
  Model result = model;
  if (!options.loras.empty()) {
    Merged merged = merge(model, options.loras, options.allow_unmatched, context);
    result = std::move(merged.model);
    for (const MergeReport& report : merged.reports) {
      notes.insert(notes.end(), report.notes.begin(), report.notes.end());
    }
  }
  if (!options.include.empty() || !options.exclude.empty()) {
    result = select(result, options.include, options.exclude, context);
  }
  if (!options.layout.empty()) result = arranged(result, options, notes, context);
  if (!options.renames.empty()) result = rename(result, options.renames, context);
  if (!options.type.empty() || !options.rules.empty() || options.clamp) {
    result = retype(result, memory, options, nullptr, nullptr, notes, context).model;
  }
  result.origin.notes = std::move(notes);
  return result;
}

void read_into(std::span<const Delivery> deliveries, const Context& context) {
  // Threads that fill the same huge page would wait for each other while it is cleared.
  constexpr std::uint64_t least_bytes = std::uint64_t{4} << 20;
  struct Nothing {
    void operator+=(Nothing /*other*/) {}
  };
  std::vector<Subject> subjects;
  std::uint64_t elements = 0;
  for (const auto& [name, tensor, destination] : deliveries) {
    on_tensor({}, name, [&] {
      require_readable(tensor);
      if (destination.size() != tensor.bytes()) {
        fail<UsageError>("it has {}, and its place has {}", counted(tensor.bytes(), "byte"),
                         destination.size());
      }
    });
    Subject& subject = subjects.emplace_back(subject_of(tensor));
    subject.chunk_length *=
        std::max<std::uint64_t>(1, least_bytes / byte_size(tensor.dtype(), subject.chunk_length));
    elements += subject.elements;
  }
  const auto read = [&](std::size_t i, Range stretch, Workspace& workspace) {
    const Delivery& delivery = deliveries[i];
    const Tensor& tensor = delivery.tensor;
    for (Range range : cut(stretch.count, chunk_length(tensor))) {
      range.first += stretch.first;
      on_tensor({}, delivery.name, [&] {
        tensor.read(range, delivery.destination.subspan(byte_size(tensor.dtype(), range.first)),
                    workspace);
      });
    }
    return Nothing();
  };
  // Starting threads would take longer than the work.
  if (elements * sizeof(float) > least_bytes) {
    chunk_pass<Nothing>("loading", subjects, context, read);
    return;
  }
  const io::AmbientContext ambient(context);
  Workspace workspace;
  for (std::size_t i = 0; i < subjects.size(); ++i) read(i, {0, subjects[i].elements}, workspace);
}

}  // namespace weightcast
