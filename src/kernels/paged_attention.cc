#include "kernels/paged_attention.h"

#include "kernels/gemm_strip.h"

namespace plumb {
namespace {

constexpr int64_t kPositions = PageLayout::kPositions;

/// Enough to repay reading all the keys and values.
constexpr int64_t kRowsInTask = 48;

float& element_of(float* matrix, const Panels& panels, int64_t row, int64_t column) {
  const int64_t panel = column / panels.width;
  return matrix[panels.offset(panel) + row * panels.width_of(panel) + column % panels.width];
}

void write_token(const PageLayout& layout, const float* key, const float* value, int64_t place,
                 float* head) {
  float* const column = &element_of(head, layout.keys, 0, place);
  const int64_t stride = layout.keys.width_of(place / layout.keys.width);
  for (int64_t i = 0; i < layout.keys.depth; ++i) {
    column[i * stride] = key[i];
  }
  const Panels& values = layout.values;
  for (int64_t panel = 0; panel < values.count(); ++panel) {
    std::copy_n(value + panel * values.width, values.columns_in(panel),
                &element_of(head + layout.keys.size(), values, place, panel * values.width));
  }
}

void attend(const PagedAttention& problem, int64_t head, int64_t first, int64_t rows,
            float* scores) {
  const PageLayout& layout = problem.layout;
  const int64_t stride = round_up(problem.length, kPositions);
  const int64_t row = head * problem.rows + first;
  const int64_t last_page = stride / kPositions - 1;
  const auto keys_in = [&](int64_t page) {
    return problem.pages[page] + head * layout.head_size();
  };
  const auto values_in = [&](int64_t page) { return keys_in(page) + layout.keys.size(); };
  for (int64_t page = 0; page <= last_page; ++page) {
    multiply_strips({.a = problem.queries + row * layout.keys.depth,
                     .a_stride = layout.keys.depth,
                     .rows = rows,
                     .depth = layout.keys.depth,
                     .b = keys_in(page),
                     .upcoming = page < last_page ? keys_in(page + 1) : values_in(0),
                     .upcoming_size = layout.keys.size(),
                     .c = scores + page * kPositions,
                     .c_stride = stride},
                    layout.keys);
  }
  run_stages(problem.stages, problem.sources, scores, row, {rows, problem.length, stride});
  for (int64_t page = 0; page <= last_page; ++page) {
    multiply_strips({.a = scores + page * kPositions,
                     .a_stride = stride,
                     .rows = rows,
                     .depth = std::min(kPositions, problem.length - page * kPositions),
                     .b = values_in(page),
                     .upcoming = values_in(std::min(page + 1, last_page)),
                     .upcoming_size = layout.values.size(),
                     .c = problem.results + row * layout.values.columns,
                     .c_stride = layout.values.columns,
                     .resumes = page > 0},
                    layout.values);
  }
}

}  // namespace

void write_to_pages(const PageLayout& layout, std::span<float* const> pages,
                    const NewTokens& tokens) {
  for (int64_t head = 0; head < layout.heads; ++head) {
    for (int64_t i = 0; i < tokens.count; ++i) {
      const int64_t row = head * tokens.count + i;
      const int64_t position = tokens.first + i;
      write_token(layout, tokens.keys + row * layout.keys.depth,
                  tokens.values + row * layout.values.columns, position % kPositions,
                  pages[position / kPositions] + head * layout.head_size());
    }
  }
}

int64_t PagedAttention::scratch_size() const {
  return std::min(rows, kRowsInTask) * round_up(length, kPositions);
}

void PagedAttention::run(ThreadPool& pool) const {
  constexpr int64_t kLeastMacsToShare = 20'000;
  const int64_t blocks = divide_up(rows, kRowsInTask);
  const int64_t macs = layout.heads * rows * length * (layout.keys.depth + layout.values.columns);
  ThreadPool this_thread(1);
  (macs < kLeastMacsToShare ? this_thread : pool)
      .parallel_for(layout.heads * blocks, [&](int64_t task, int thread) {
        const int64_t first = task % blocks * kRowsInTask;
        attend(*this, task / blocks, first, std::min(kRowsInTask, rows - first),
               scratch + thread * scratch_size());
      });
}

}  // namespace plumb
