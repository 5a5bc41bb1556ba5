#pragma once

#include <map>
#include <memory>
#include <vector>

#include "generation/length_probe.h"
#include "kernels/paged_attention.h"

namespace plumb {

/// The keys and values of every token so far, for all layers. It grows a page at a time, and
/// nothing in it ever moves.
class KvCache {
 public:
  struct Layer {
    PageLayout layout;
    std::vector<float*> pages;
  };

  /// Adds a layer under a number of the caller's choice, unless it is there. The reference lasts.
  Layer& add_layer(size_t number, const PageLayout& layout);

  int64_t bytes_for(int64_t tokens) const;

  /// Makes room for a step, and says where it writes. A step that fails can simply be begun again.
  void begin_step(StepLengths lengths);
  StepLengths step() const { return step_; }

  /// Memory that all layers use in turn.
  float* scratch(int64_t size);

 private:
  std::map<size_t, Layer> layers_;
  Tensors pages_;
  Tensor scratch_;
  StepLengths step_;
};

}  // namespace plumb
