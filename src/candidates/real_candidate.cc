#include "candidates/real_candidate.h"

#include "ops/quantized/real_bindings.h"

namespace plumb {

std::optional<RuntimeFailure> RealCandidate::prepare(const std::vector<ValueId>& values) {
  for (const ValueId id : values) {
    const bool is_computed = id != kNone && graph().producer(id) != kNone;
    params_.push_back(is_computed ? binding_params(graph(), id) : std::nullopt);
  }
  return inner_.prepare(values);
}

Tensors RealCandidate::run(size_t id, const Sample& sample) {
  Tensors tensors = inner_.run(id, sample);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (params_[i]) {
      tensors[i] = to_reals(tensors[i], *params_[i]);
    }
  }
  return tensors;
}

std::unique_ptr<Candidate> RealCandidate::twin(Observer* observer) const {
  std::unique_ptr<Candidate> inner = inner_.twin(observer);
  if (!inner) {
    return nullptr;
  }
  auto twin = std::make_unique<RealCandidate>(*inner);
  twin->own_inner_ = std::move(inner);
  twin->params_ = params_;
  return twin;
}

}  // namespace plumb
