#include "candidates/known_results.h"

#include "candidates/counterparts.h"
#include "candidates/fingerprint.h"

namespace plumb {
namespace {

constexpr size_t kMostKnownBytes = size_t{64} << 20U;

}  // namespace

KnownResults::KnownResults(const Graph& graph, const ValueIds& values)
    : graph_(fingerprint_of(graph)), names_(value_names(graph, values)) {}

void KnownResults::add(const Tensors& inputs, std::span<const Tensor> results) {
  results = results.first(names_.size());
  if (bytes_ + byte_size(results) <= kMostKnownBytes) {
    bytes_ += byte_size(results);
    by_inputs_.try_emplace(fingerprint_of(inputs), std::make_shared<const Tensors>(cloned(results)),
                           Remaking::Cheap);
  }
}

bool KnownResults::are_of(const Graph& graph, const ValueIds& values) const {
  return value_names(graph, values) == names_ && fingerprint_of(graph) == graph_;
}

std::shared_ptr<const Tensors> KnownResults::find(const Tensors& inputs) const {
  const auto found = by_inputs_.find(fingerprint_of(inputs));
  return found == by_inputs_.end() ? nullptr : found->second.lock();
}

}  // namespace plumb
