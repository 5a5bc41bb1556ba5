#pragma once

#include <vector>

#include "graph/graph.h"

namespace plumb::testing {

/// One layer of causal attention, from "input_ids" and two past tensors.
struct SmallDecoder {
  static constexpr int64_t kVocabulary = 40;

  Graph graph() const;

  /// After the last of `tokens`, from the plain operators and an empty cache.
  std::vector<float> logits_after(const std::vector<int64_t>& tokens) const;

  int64_t heads = 2;
  int64_t head_size = 8;
};

}  // namespace plumb::testing
