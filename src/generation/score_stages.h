#pragma once

#include <optional>
#include <vector>

#include "generation/attention_sites.h"
#include "kernels/attention.h"

namespace plumb {

/// What an attention does to its scores, such as scaling, masking and Softmax, for rows of any
/// length. Each node rounds as it would by itself.
class ScoreStages {
 public:
  /// Nothing if the kernels have no formula for a node.
  static std::optional<ScoreStages> of(const LengthProbe& probe, const AttentionSite& site);

  /// The other tensors that the nodes read, such as a mask.
  const ValueIds& operands() const { return operands_; }

  /// Fits the stages to `scores`, which is batch x heads x tokens x length, and to one tensor for
  /// each of the operands. Fails if one does not broadcast to the scores.
  void bind(const Shape& scores, std::span<const Tensor> operands);

  const std::vector<RowStage>& stages() const { return stages_; }
  const std::byte* const* sources() const { return sources_.data(); }

 private:
  class Builder;

  struct Source {
    size_t operand = kNone;    // kNone for the scores themselves
    bool joins_heads = false;  // with the batch, in one axis
  };

  std::vector<RowStage> stages_;
  ValueIds operands_;
  std::vector<Source> layout_;
  std::vector<const std::byte*> sources_;
};

}  // namespace plumb
