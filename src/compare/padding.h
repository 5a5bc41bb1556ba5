#pragma once

#include <vector>

#include "graph/graph.h"

namespace plumb {

/// The positions of a sequence that an attention mask rules out. Nobody reads the outputs there,
/// and they often differ wildly with no harm. The mask is the input named attention_mask or
/// input_mask. A NaN or an infinity at those positions still fails, except in logits and
/// probabilities, because pooling would spread it.
class Padding {
 public:
  /// The position of the mask among the graph's inputs, or kNone.
  static size_t find_mask(const Graph& graph);

  /// No position is padded.
  Padding() = default;

  /// With a cache, the mask also covers earlier steps, and the outputs only its last positions.
  Padding(const Tensor& mask, bool has_cache);

  /// The positions that are kept, as one sequence, if the tensor has the mask's batch on its first
  /// axis and its positions on `axis`. Otherwise the tensor as it is.
  Tensor dropped_from(const Tensor& tensor, size_t axis = 1) const;

  /// That of one item of the batch.
  Padding of_item(int64_t item) const;

 private:
  Shape shape_;
  std::vector<int64_t> is_kept_;
  bool ends_with_new_ = false;
};

}  // namespace plumb
