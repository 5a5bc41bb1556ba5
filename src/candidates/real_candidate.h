#pragma once

#include "candidates/candidate.h"
#include "ops/quantized/quant_params.h"

namespace plumb {

/// Another candidate, whose quantized outputs it gives as the reals that they stand for. As levels
/// they would be taken for indices, and could not be compared with a float model's.
class RealCandidate final : public Candidate {
 public:
  /// `inner` must outlive it.
  explicit RealCandidate(Candidate& inner) : inner_(inner) {}

  const Graph& graph() const override { return inner_.graph(); }
  std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& values) override;
  Tensors run(size_t id, const Sample& sample) override;
  bool keeps_shapes() const override { return inner_.keeps_shapes(); }
  std::unique_ptr<Candidate> twin(Observer* observer) const override;

 private:
  Candidate& inner_;
  std::unique_ptr<Candidate> own_inner_;            // in a twin
  std::vector<std::optional<QuantParams>> params_;  // for each value
};

}  // namespace plumb
