#pragma once

#include <optional>
#include <vector>

#include "kernels/gemm.h"
#include "kernels/softmax.h"

namespace plumb {

/// Something that is done to whole rows where they lie.
struct RowStage {
  std::optional<Pointwise> pointwise;  ///< Its input 0 is the rows. Without one, it is a softmax.
  size_t first_source = 0;             ///< Where its inputs start among the sources.
};

/// `rows` are those from `first_row` on, of all the rows that the stages' inputs are laid out for.
void run_stages(const std::vector<RowStage>& stages, const std::byte* const* sources, float* rows,
                int64_t first_row, const RowBlock& block);

/// For each head, (stages of Q K) V. K and V are packed in panels.
struct AttentionShape {
  Extents q_heads;  ///< Where each head's queries start.
  Extents k_heads;  ///< Which packed matrix each head uses.
  Extents v_heads;
  Extents result_heads;
  Extent queries;
  int64_t result_stride = 0;  ///< From one query's result to the next.
  int64_t depth = 0;
  int64_t keys = 0;
  int64_t value_size = 0;
  std::vector<RowStage> score_stages;
  std::vector<RowStage> result_stages;
};

/// Takes a few queries at a time through both products, so that their scores never leave the cache.
/// Each row is complete before its softmax, and so has the bits that separate steps would give it.
class Attention {
 public:
  struct Arguments {
    const float* q = nullptr;
    const float* k = nullptr;
    const float* v = nullptr;
    float* result = nullptr;
    float* scratch = nullptr;  ///< `scratch_size()` floats for each thread.
    const std::byte* const* sources = nullptr;
  };

  /// No size may be zero.
  explicit Attention(AttentionShape shape);

  static int64_t task_count(int64_t heads, int64_t queries);
  int64_t scratch_size() const;

  void run(const Arguments& arguments, ThreadPool& pool) const;

 private:
  struct Products {
    int64_t rows;
    Gemm scores;
    Gemm results;
  };

  Products products_for(int64_t rows) const;
  void run_task(const Arguments& arguments, int64_t task, int thread) const;

  AttentionShape shape_;
  Panels k_panels_;
  Panels v_panels_;
  int64_t blocks_;  // in a head
  Products whole_;
  Products last_;
};

}  // namespace plumb
