#include "kernels/row_product.h"

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

constexpr int kPanelsAtOnce = RowProduct::kPanelsAtOnce;

/// One row times some neighbouring panels. `c` and `finish` are those of the whole row.
struct RowTask {
  const float* a;
  const float* b;
  float* c;
  const Finish& finish;
  const Panels& panels;
};

void finish_and_store(const RowTask& task, Vec sum, int64_t column) {
  const int64_t count = task.panels.columns - column;
  for (const float* terms : {task.finish.bias, task.finish.residual}) {
    if (terms != nullptr) {
      sum = hn::Add(sum, load_some(terms + column, count));
    }
  }
  store_some(clamp(sum, splat(task.finish.low), splat(task.finish.high)), task.c + column, count);
}

/// The panels are `vectors` wide, which is at most kVectors.
template <int kPanels, int kVectors = TileKernels::kMaxVectors>
void multiply_panels(const RowTask& task, int64_t first, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      multiply_panels<kPanels, kVectors - 1>(task, first, vectors);
      return;
    }
  }
  constexpr int kSums = kPanels * kVectors;
  Vec sums[kSums];
  PLUMB_UNROLL
  for (int i = 0; i < kSums; ++i) {
    sums[i] = splat(0);
  }
  const int64_t panel_size = task.panels.offset(1);
  const float* b = task.b + first * panel_size;
  for (int64_t k = 0; k < task.panels.depth; ++k, b += kVectors * kLanes) {
    const Vec value = splat(task.a[k]);
    PLUMB_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const Vec weights = load(b + i / kVectors * panel_size + i % kVectors * kLanes);
      sums[i] = hn::MulAdd(value, weights, sums[i]);
    }
  }
  PLUMB_UNROLL
  for (int i = 0; i < kSums; ++i) {
    finish_and_store(task, sums[i], first * task.panels.width + i * kLanes);
  }
}

void multiply_row(const Gemm::Arguments& row, const Panels& panels, int64_t begin, int64_t end) {
  const RowTask task{row.a, row.b, row.c, row.finish, panels};
  for (int64_t panel = begin; panel < end;) {
    const int64_t last = panel + kPanelsAtOnce - 1;
    if (last < end && panels.width_of(last) == panels.width) {
      multiply_panels<kPanelsAtOnce>(task, panel, panels.width / kLanes);
      panel += kPanelsAtOnce;
    } else {
      multiply_panels<1>(task, panel, panels.width_of(panel) / kLanes);
      ++panel;
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(multiply_row);

bool RowProduct::can_run(const GemmShape& shape) {
  return count_of(shape.rows) == 1 && shape.taps.size() == 1 && !shape.mark_inside &&
         !shape.half_sums && (!shape.side_by_side || count_of(shape.a_matrices) == 1);
}

RowProduct::RowProduct(GemmShape shape)
    : shape_(std::move(shape)), panels_(Panels::of(shape_.depth, shape_.columns)) {}

void RowProduct::run(const Gemm::Arguments& arguments, ThreadPool& pool) const {
  constexpr int64_t kMacsPerElement = 8;  // in the time that a pointwise step takes for one
  const int64_t bands = divide_up(panels_.count(), kPanelsAtOnce);
  const auto run_bands = [&](int64_t begin, int64_t end) {
    for (int64_t product = begin / bands; product * bands < end; ++product) {
      const int64_t first = std::max<int64_t>(begin - product * bands, 0) * kPanelsAtOnce;
      const int64_t last = std::min((end - product * bands) * kPanelsAtOnce, panels_.count());
      Gemm::Arguments row = arguments;
      row.a += offset_of(shape_.a_matrices, product) + shape_.taps[0];
      row.b += offset_of(shape_.b_matrices, product) * panels_.size();
      row.c += product * panels_.columns;
      row.finish.residual += row.finish.residual == nullptr ? 0 : product * panels_.columns;
      HWY_DYNAMIC_DISPATCH(multiply_row)(row, panels_, first, last);
      const int64_t column = first * panels_.width;
      const int64_t columns = std::min(last * panels_.width, panels_.columns) - column;
      arguments.epilogue.run(arguments.c, {product, 1, column, columns});
    }
  };
  parallel_runs(pool, count_of(shape_.a_matrices) * bands,
                panels_.offset(kPanelsAtOnce) / kMacsPerElement, run_bands);
}

}  // namespace plumb
#endif
