#include "kernels/integer_product.h"

#include <array>
#include <cstring>
#include <utility>

#include "kernels/parallel.h"

namespace plumb {
namespace {

constexpr int64_t kTileRows = IntegerBlock::kTileRows;
constexpr int64_t kFewestRows = 10 * kTileRows;  // in a full block
constexpr int64_t kMostRows = 4 * kFewestRows;
constexpr int64_t kMostColumns = IntegerBlock::kMostColumns;
constexpr int64_t kMostSums = kFewestRows * kMostColumns;
constexpr int64_t kLaneBytes = sizeof(int32_t);
constexpr int64_t kSlabBytes = 20 << 10;

constexpr std::array<int32_t, kMostColumns> kZeros{};

}  // namespace

IntegerProduct::IntegerProduct(const IntegerScheme& scheme, IntegerProductShape shape,
                               Requantization rule, int threads)
    : scheme_(scheme),
      shape_(std::move(shape)),
      rule_(std::move(rule)),
      kernels_(integer_kernels()),
      panels_(scheme, shape_.repeats_weights ? 1 : std::ssize(shape_.taps), shape_.depth,
              shape_.columns),
      input_size_(static_cast<int64_t>(size_of(scheme.input_type))),
      rows_(count_of(shape_.rows)),
      products_(count_of(shape_.a_matrices)) {
  shape_.rows = merged(shape_.rows);
  if (shape_.rows.empty()) {
    shape_.rows.emplace_back();
  }
  is_wide_ =
      scheme.planes > 1 || std::ssize(shape_.taps) * panels_.steps_per_run() > scheme.safe_steps;
  finishes_in_registers_ = rule_.dtype == DType::Float32 || rule_.suits_registers();
  for (std::vector<float>* values : {&rule_.multipliers, &rule_.biases, &rule_.ceilings}) {
    values->resize(values->size() + kMostColumns);
  }
  if (scheme.is_matched()) {
    cut_matched_slabs();
  } else {
    cut_slabs();
  }
  cut_tasks(threads);
}

void IntegerProduct::cut_slabs() {
  const int64_t steps = std::ssize(shape_.taps) * panels_.steps_per_run();
  const int64_t step_bytes = scheme_.most_vectors * kernels_.lanes * kLaneBytes;
  const int64_t longest = std::min(kSlabBytes / step_bytes, scheme_.safe_steps);
  const int64_t length = divide_up(steps, divide_up(steps, longest));

  int64_t step = 0;
  for (const int64_t tap : shape_.taps) {
    for (int64_t done = 0; done < panels_.steps_per_run();) {
      if (step % length == 0) {
        slabs_.push_back({.first_run = runs_.size(), .first_step = step});
      }
      Slab& slab = slabs_.back();
      const int64_t taken = std::min(panels_.steps_per_run() - done, length - slab.steps);
      runs_.push_back({tap * input_size_ + done * kLaneBytes, taken});
      slab.runs += 1;
      slab.steps += taken;
      done += taken;
      step += taken;
    }
  }
}

void IntegerProduct::cut_matched_slabs() {
  constexpr int64_t kStepsPerWindow = MatchedWindow::kBytes / kLaneBytes;
  const int64_t step_bytes = (panels_.width(panels_.count() - 1) + kernels_.lanes) * kLaneBytes;
  const int64_t windows = std::ssize(shape_.taps) * std::ssize(panels_.windows());
  const int64_t longest = kSlabBytes / step_bytes / kStepsPerWindow;
  const int64_t length = divide_up(windows, divide_up(windows, longest));

  int64_t step = 0;
  for (const int64_t tap : shape_.taps) {
    for (const MatchedWindow& window : panels_.windows()) {
      if (std::ssize(runs_) % length == 0) {
        slabs_.push_back({.first_run = runs_.size(), .first_step = step});
      }
      runs_.push_back({tap + window.load, divide_up(window.count, kLaneBytes)});
      slabs_.back().runs += 1;
      slabs_.back().steps += runs_.back().steps;
      step += runs_.back().steps;
    }
  }
}

void IntegerProduct::cut_tasks(int threads) {
  // All the rows pass over the weights of a column block, which should stay in the L2 cache.
  constexpr int64_t kColumnBlockBytes = 192 << 10;
  constexpr int64_t kTasksPerThread = 4;
  const int64_t wanted = threads == 1 ? 1 : divide_up(threads * kTasksPerThread, products_);
  // Narrow, shallow blocks are made taller, or starting them would cost as much as their work.
  constexpr int64_t kInputBlockBytes = 16 << 10;
  const int64_t widest = panels_.width(panels_.count() - 1);
  const int64_t row_bytes = (slabs_.back().first_step + slabs_.back().steps) * kLaneBytes;
  const int64_t tallest = std::clamp(std::min(kMostSums / widest, kInputBlockBytes / row_bytes),
                                     kFewestRows, kMostRows);
  tallest_ = tallest / kTileRows * kTileRows;
  row_blocks_ = divide_up(rows_, tallest_);
  const int64_t weight_bytes = panels_.first_column(panels_.count()) * scheme_.planes * row_bytes;
  column_blocks_ = std::max(shape_.repeats_weights ? 1 : divide_up(weight_bytes, kColumnBlockBytes),
                            divide_up(wanted, row_blocks_));
  column_blocks_ =
      std::min(round_up(column_blocks_, column_blocks_ > 1 ? threads : 1), panels_.count());
  row_blocks_ = std::max(
      row_blocks_, std::min(divide_up(wanted, column_blocks_), divide_up(rows_, 4 * kTileRows)));
}

int64_t IntegerProduct::first_row(int64_t block) const {
  return std::min(block * divide_up(rows_, kTileRows) / row_blocks_ * kTileRows, rows_);
}

void IntegerProduct::run(const Arguments& arguments, ThreadPool& pool) const {
  pool.parallel_for(products_ * column_blocks_ * row_blocks_, [&](int64_t index, int /*thread*/) {
    const int64_t product = index / row_blocks_ / column_blocks_;
    const int64_t column_block = index / row_blocks_ % column_blocks_;
    const int64_t top = first_row(index % row_blocks_);
    run_task(arguments, {product, top, first_row(index % row_blocks_ + 1) - top,
                         shape_.side_by_side ? top : product * rows_ + top,
                         column_block * panels_.count() / column_blocks_,
                         (column_block + 1) * panels_.count() / column_blocks_});
  });
}

void IntegerProduct::run(const Arguments& arguments, int64_t first, int64_t rows) const {
  const int64_t height = round_up(divide_up(rows, divide_up(rows, tallest_)), kTileRows);
  for (int64_t top = 0; top < rows; top += height) {
    run_task(arguments, {0, top, std::min(height, rows - top), first + top, 0, panels_.count()});
  }
}

void IntegerProduct::run_task(const Arguments& arguments, const Task& task) const {
  const auto [product, top, rows, result_row, first_panel, end_panel] = task;

  std::array<int64_t, kMostRows> offsets;
  const Extent line = shape_.rows.back();
  const int64_t step = line.stride * input_size_;
  for (int64_t row = 0; row < rows;) {
    int64_t offset = offset_of(shape_.rows, top + row) * input_size_;
    const int64_t end = std::min(row + line.size - (top + row) % line.size, rows);
    for (; row < end; ++row, offset += step) {
      offsets[row] = offset;
    }
  }
  std::fill(offsets.begin() + rows, offsets.begin() + round_up(rows, kTileRows), offsets[0]);

  alignas(64) std::array<int32_t, kMostSums> sums;
  const std::byte* input = arguments.a + offset_of(shape_.a_matrices, product) * input_size_;
  const int32_t* matrix = arguments.b + offset_of(shape_.b_matrices, product) * panels_.size();
  const int64_t stride = shape_.columns * (shape_.side_by_side ? products_ : 1);
  const int64_t first_channel = shape_.side_by_side ? product * shape_.columns : 0;

  for (int64_t panel = first_panel; panel < end_panel; ++panel) {
    const int64_t column = panels_.first_column(panel);
    const int64_t width = panels_.width(panel);
    const Region region{result_row, rows, first_channel + column,
                        std::min(width, shape_.columns - column)};
    Piece piece{kernels_.find(scheme_.step, width / kernels_.lanes),
                {.input = input + (scheme_.is_by_channel() ? column * input_size_ : 0),
                 .row_offsets = offsets.data(),
                 .rows = rows,
                 .weight_stride = shape_.repeats_weights ? 0 : width,
                 .sums = sums.data(),
                 .results = arguments.c.place(rule_, region, stride, sums.data(), width)},
                arguments,
                matrix,
                panel};
    if (is_wide_) {
      run_wide(piece);
    } else {
      run_narrow(piece);
    }
    arguments.c.finish(region, piece.block.results);
  }
}

void IntegerProduct::run_slab(Piece& piece, const Slab& slab, int64_t plane) const {
  IntegerBlock& block = piece.block;
  block.runs = std::span(runs_).subspan(slab.first_run, slab.runs);
  block.steps = slab.steps;
  if (scheme_.is_matched()) {
    find_matched_weights(piece, slab);
  } else {
    block.weights =
        piece.matrix + panels_.start(piece.panel, plane) + slab.first_step * block.weight_stride;
    const int64_t length = slab.steps * block.weight_stride;
    const int64_t left = piece.matrix + panels_.size() - (block.weights + length);
    block.upcoming = {block.weights + length, static_cast<size_t>(std::min(length, left))};
  }
  piece.kernel(block);
}

void IntegerProduct::find_matched_weights(Piece& piece, const Slab& slab) const {
  const auto place = [&](int32_t bound) { return piece.arguments.b + bound * kernels_.lanes; };
  IntegerBlock& block = piece.block;
  block.run_bounds = piece.matrix + panels_.start(piece.panel, 0) + slab.first_run;
  block.weights = place(block.run_bounds[0]);
  const int32_t* end = place(block.run_bounds[slab.runs]);
  const int64_t left = place(piece.matrix[panels_.size() - 1]) - end;
  block.upcoming = {end, static_cast<size_t>(std::min(end - block.weights, left))};
}

/// The sums of a column start from this times the total of its weights, so that the input's zero
/// point cancels.
int64_t IntegerProduct::zero_point_factor(const Piece& piece) const {
  return -piece.arguments.zero_point * (shape_.repeats_weights ? std::ssize(shape_.taps) : 1);
}

void IntegerProduct::run_narrow(Piece& piece) const {
  const int64_t width = piece.block.results.stride;
  std::array<int32_t, kMostColumns> starts;
  piece.block.start = kZeros.data();
  if (piece.arguments.zero_point != 0) {
    kernels_.scale_totals(piece.matrix + 2 * panels_.first_column(piece.panel), width,
                          static_cast<int32_t>(zero_point_factor(piece)), starts.data());
    piece.block.start = starts.data();
  }
  for (const Slab& slab : slabs_) {
    const bool finishes = &slab == &slabs_.back() && finishes_in_registers_;
    piece.block.rule = finishes ? &rule_ : nullptr;
    run_slab(piece, slab, 0);
    piece.block.start = piece.block.sums;
    piece.block.start_stride = width;
  }
  if (piece.block.rule == nullptr) {
    requantize(rule_, piece.block.sums, piece.block.results);
  }
}

void IntegerProduct::run_wide(Piece& piece) const {
  const SumBlock& results = piece.block.results;
  const int64_t first = panels_.first_column(piece.panel);
  std::array<int64_t, kMostColumns> corrections;
  std::memcpy(corrections.data(), piece.matrix + 2 * first, results.stride * sizeof(int64_t));
  for (int64_t i = 0; i < results.stride; ++i) {
    corrections[i] *= zero_point_factor(piece);
  }
  const int64_t* starts = corrections.data();
  alignas(64) std::array<int64_t, kMostSums> totals;
  piece.block.start = kZeros.data();
  for (int plane = 0; plane < scheme_.planes; ++plane) {
    for (const Slab& slab : slabs_) {
      run_slab(piece, slab, plane);
      add_to_totals(piece.block.sums, plane * IntegerScheme::kPlaneBits,
                    std::exchange(starts, nullptr), totals.data(), results);
    }
  }
  requantize(rule_, totals.data(), results);
}

}  // namespace plumb
