#pragma once

#include <span>
#include <string>

#include "candidates/workspace.h"
#include "measure/tensor_detail.h"

namespace plumb {

/// A float tensor to look at closely, in a float32 graph and in the typed graph made from it.
struct WatchedTensor {
  std::string real_name;
  std::string typed_name;

  /// The node of the float32 graph beside which it is shown, which tells where its channels are.
  const Node* node = nullptr;
  bool is_weights = false;

  TensorDetail detail;
};

/// Fills in the details, with one run of each engine on every sample.
void measure_details(const Engine& real, const Engine& typed, Workspace& workspace,
                     std::span<WatchedTensor> watched);

/// The axis that most likely runs over a tensor's channels. `node` may be null.
size_t channel_axis_of(const Shape& shape, const Node* node = nullptr, bool is_weights = false);

}  // namespace plumb
