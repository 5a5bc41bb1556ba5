#include "kernels/attention.h"

namespace plumb {
namespace {

/// Whole tiles on every target, and enough of them to repay reading all the keys and values.
constexpr int64_t kQueriesInBlock = 48;

/// Rows in the scratch are whole vectors, as packed matrices are, so tiles store without masks.
int64_t stride_of(const Panels& panels) {
  return round_up(panels.columns, panels.lanes);
}

}  // namespace

void run_stages(const std::vector<RowStage>& stages, const std::byte* const* sources, float* rows,
                int64_t first_row, const RowBlock& block) {
  for (const RowStage& stage : stages) {
    if (stage.pointwise) {
      stage.pointwise->run_in_place(sources + stage.first_source,
                                    {rows, first_row, block.rows, block.stride});
    } else {
      softmax(block, rows, rows);
    }
  }
}

Attention::Attention(AttentionShape shape)
    : shape_(std::move(shape)),
      k_panels_(Panels::of(shape_.depth, shape_.keys)),
      v_panels_(Panels::of(shape_.keys, shape_.value_size)),
      blocks_(task_count(1, shape_.queries.size)),
      whole_(products_for(std::min(shape_.queries.size, kQueriesInBlock))),
      last_(products_for(shape_.queries.size - (blocks_ - 1) * kQueriesInBlock)) {}

int64_t Attention::task_count(int64_t heads, int64_t queries) {
  return heads * divide_up(queries, kQueriesInBlock);
}

int64_t Attention::scratch_size() const {
  return whole_.rows * (stride_of(k_panels_) + stride_of(v_panels_));
}

Attention::Products Attention::products_for(int64_t rows) const {
  const auto product = [&](int64_t row_stride, const Panels& b) {
    return Gemm({.rows = {{rows, row_stride}}, .depth = b.depth, .columns = stride_of(b)}, 1);
  };
  return {rows, product(shape_.queries.stride, k_panels_),
          product(stride_of(k_panels_), v_panels_)};
}

void Attention::run_task(const Arguments& arguments, int64_t task, int thread) const {
  const int64_t head = task / blocks_;
  const int64_t query = task % blocks_ * kQueriesInBlock;
  const int64_t first_row = head * shape_.queries.size + query;
  const Products& products = task % blocks_ == blocks_ - 1 ? last_ : whole_;
  float* scores = arguments.scratch + thread * scratch_size();
  float* results = scores + whole_.rows * stride_of(k_panels_);
  ThreadPool this_thread(1);

  const float* q = arguments.q + offset_of(shape_.q_heads, head) + query * shape_.queries.stride;
  const float* k = arguments.k + offset_of(shape_.k_heads, head) * k_panels_.size();
  products.scores.run({q, k, scores}, this_thread);
  run_stages(shape_.score_stages, arguments.sources, scores, first_row,
             {products.rows, shape_.keys, stride_of(k_panels_)});

  const float* v = arguments.v + offset_of(shape_.v_heads, head) * v_panels_.size();
  products.results.run({scores, v, results}, this_thread);
  run_stages(shape_.result_stages, arguments.sources, results, first_row,
             {products.rows, shape_.value_size, stride_of(v_panels_)});

  float* destination = arguments.result + offset_of(shape_.result_heads, head);
  for (int64_t row = 0; row < products.rows; ++row) {
    std::copy_n(results + row * stride_of(v_panels_), shape_.value_size,
                destination + (query + row) * shape_.result_stride);
  }
}

void Attention::run(const Arguments& arguments, ThreadPool& pool) const {
  constexpr int64_t kLeastMacsToShare = 100'000;
  const int64_t heads = count_of(shape_.q_heads);
  const int64_t macs = heads * shape_.queries.size * (k_panels_.size() + v_panels_.size());
  ThreadPool this_thread(1);
  (macs < kLeastMacsToShare ? this_thread : pool)
      .parallel_for(heads * blocks_,
                    [&](int64_t task, int thread) { run_task(arguments, task, thread); });
}

}  // namespace plumb
