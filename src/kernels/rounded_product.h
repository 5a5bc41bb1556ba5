#pragma once

#include "kernels/block_weights.h"
#include "kernels/weight_product.h"

namespace plumb {

/// A product of quantized weights and of rows that it first rounds to int8, in the same blocks.
/// Each block is summed on integers, so only the sum over the blocks is rounded.
class RoundedProduct {
 public:
  /// In the scratch, each block of a rounded row starts with this, and its levels follow.
  struct Header {
    float scale;
    float level_sum;
  };

  static int64_t rounded_bytes(const BlockLayout& layout) {
    return int64_t{sizeof(Header)} + layout.block;
  }

  RoundedProduct(const Extent& rows, const BlockLayout& layout) : rows_(rows), layout_(layout) {}

  int64_t scratch_bytes() const;
  void run(const ProductArguments& arguments, ThreadPool& pool) const;

 private:
  Extent rows_;
  BlockLayout layout_;
};

}  // namespace plumb
