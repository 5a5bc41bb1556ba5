#include "kernels/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/strided_copy.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

template <int64_t kSize>
void copy_singly(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
  if (columns.size < 8 && rows.size > columns.size) {
    std::swap(rows, columns);
  }
  for (int64_t row = 0; row < rows.size; ++row) {
    const std::byte* source = from + row * rows.from_stride * kSize;
    std::byte* target = to + row * rows.to_stride * kSize;
    for (int64_t i = 0; i < columns.size; ++i) {
      std::memcpy(target + i * columns.to_stride * kSize, source + i * columns.from_stride * kSize,
                  kSize);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

HWY_INLINE void transpose_4x4(const uint32_t* from, int64_t from_stride, uint32_t* to,
                              int64_t to_stride) {
  const hn::FixedTag<uint32_t, 4> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + from_stride);
  const auto c = hn::LoadU(four, from + 2 * from_stride);
  const auto d = hn::LoadU(four, from + 3 * from_stride);
  const auto ac_lower = hn::InterleaveLower(four, a, c);
  const auto bd_lower = hn::InterleaveLower(four, b, d);
  const auto ac_upper = hn::InterleaveUpper(four, a, c);
  const auto bd_upper = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_lower, bd_lower), four, to);
  hn::StoreU(hn::InterleaveUpper(four, ac_lower, bd_lower), four, to + to_stride);
  hn::StoreU(hn::InterleaveLower(four, ac_upper, bd_upper), four, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(four, ac_upper, bd_upper), four, to + 3 * to_stride);
}

/// Both sizes are at least 4. The last block of each overlaps the one before it.
void transpose(const uint32_t* from, uint32_t* to, const CopyAxis& rows, const CopyAxis& columns) {
  constexpr int64_t kCacheLine = 16;
  for (int64_t band = 0; band < columns.size; band += kCacheLine) {
    const int64_t band_end = std::min(band + kCacheLine, columns.size);
    for (int64_t r = 0; r < rows.size; r += 4) {
      const int64_t row = std::min(r, rows.size - 4);
      for (int64_t c = band; c < band_end; c += 4) {
        const int64_t column = std::min(c, columns.size - 4);
        transpose_4x4(from + column * columns.from_stride + row, columns.from_stride,
                      to + row * rows.to_stride + column, rows.to_stride);
      }
    }
  }
}

/// Three planes into pixels, as at the start of most networks. There are at least kLanes pixels.
void interleave(const uint32_t* from, int64_t plane_stride, uint32_t* to, int64_t pixels) {
  const Words words;
  for (int64_t i = 0; i < pixels; i += kLanes) {
    const int64_t pixel = std::min(i, pixels - kLanes);
    hn::StoreInterleaved3(hn::LoadU(words, from + pixel),
                          hn::LoadU(words, from + plane_stride + pixel),
                          hn::LoadU(words, from + 2 * plane_stride + pixel), words, to + 3 * pixel);
  }
}

/// Every other element of each row, as a space-to-depth takes them.
void copy_even(const uint32_t* from, uint32_t* to, const CopyAxis& rows, int64_t columns) {
  const Words words;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from_stride, to += rows.to_stride) {
    // The last element is copied alone, since nothing need follow it in the source.
    for (int64_t next = 0; next < columns - 1; next += kLanes) {
      const int64_t i = std::min(next, columns - 1 - kLanes);
      const auto lower = hn::LoadU(words, from + 2 * i);
      hn::StoreU(hn::ConcatEven(words, hn::LoadU(words, from + 2 * i + kLanes), lower), words,
                 to + i);
    }
    std::memcpy(to + columns - 1, from + 2 * (columns - 1), sizeof(uint32_t));
  }
}

#endif

void copy_words(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
#if HWY_TARGET != HWY_SCALAR
  const auto* source = reinterpret_cast<const uint32_t*>(from);
  auto* target = reinterpret_cast<uint32_t*>(to);
  if (columns.from_stride == 2 && columns.to_stride == 1 && columns.size > kLanes) {
    copy_even(source, target, rows, columns.size);
    return;
  }
  if (rows.from_stride == 1 && columns.to_stride == 1) {
    if (rows.size >= 4 && columns.size >= 4) {
      transpose(source, target, rows, columns);
      return;
    }
    if (rows.size >= kLanes && columns.size == 3 && rows.to_stride == 3) {
      interleave(source, columns.from_stride, target, rows.size);
      return;
    }
  }
#endif
  copy_singly<4>(from, to, rows, columns);
}

/// Planes of bytes become pixels four planes at a time, as planes of words do.
void copy_bytes(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t kRows = 64;
  constexpr int64_t kWords = 16;
  const hn::CappedTag<uint8_t, 16> bytes;
  constexpr int64_t kCount = hn::MaxLanes(bytes);
  const bool are_words =
      columns.size % 4 == 0 && rows.to_stride % 4 == 0 && reinterpret_cast<uintptr_t>(to) % 4 == 0;
  if (rows.from_stride != 1 || columns.to_stride != 1 || rows.size < kRows || !are_words) {
    copy_singly<1>(from, to, rows, columns);
    return;
  }
  alignas(uint32_t) uint8_t planes[kWords][4 * kRows];
  const int64_t step = columns.from_stride;
  for (int64_t next = 0; next < rows.size; next += kRows) {
    const int64_t row = std::min(next, rows.size - kRows);
    for (int64_t column = 0; column < columns.size; column += 4 * kWords) {
      const int64_t words = std::min(kWords, (columns.size - column) / 4);
      for (int64_t i = 0; i < words * kRows; i += kCount) {
        const auto* first = reinterpret_cast<const uint8_t*>(from) +
                            (column + i / kRows * 4) * step + row + i % kRows;
        hn::StoreInterleaved4(hn::LoadU(bytes, first), hn::LoadU(bytes, first + step),
                              hn::LoadU(bytes, first + 2 * step),
                              hn::LoadU(bytes, first + 3 * step), bytes,
                              &planes[i / kRows][i % kRows * 4]);
      }
      copy_words(reinterpret_cast<const std::byte*>(planes), to + row * rows.to_stride + column,
                 {kRows, 1, rows.to_stride / 4}, {words, kRows, 1});
    }
  }
}

/// The channels of one pixel are too few to repay a call.
HWY_INLINE void copy_run(const std::byte* from, std::byte* to, int64_t bytes) {
  constexpr int64_t kPiece = 16;
  if (bytes < kPiece || bytes > 8 * kPiece) {
    std::memcpy(to, from, static_cast<size_t>(bytes));
    return;
  }
  for (int64_t next = 0; next < bytes; next += kPiece) {
    const int64_t i = std::min(next, bytes - kPiece);
    std::memcpy(to + i, from + i, kPiece);
  }
}

void copy_matrix(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns,
                 int64_t element_size) {
  if (columns.from_stride == 1 && columns.to_stride == 1 && columns.size >= 8) {
    for (int64_t row = 0; row < rows.size; ++row) {
      copy_run(from + row * rows.from_stride * element_size,
               to + row * rows.to_stride * element_size, columns.size * element_size);
    }
  } else if (element_size == 4) {
    copy_words(from, to, rows, columns);
  } else if (element_size == 8) {
    copy_singly<8>(from, to, rows, columns);
  } else if (element_size == 2) {
    copy_singly<2>(from, to, rows, columns);
  } else {
    copy_bytes(from, to, rows, columns);
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {
namespace {

/// The fewest axes, in the order of the destination.
std::vector<CopyAxis> simplified(std::vector<CopyAxis> axes) {
  std::erase_if(axes, [](const CopyAxis& axis) { return axis.size == 1; });
  std::sort(axes.begin(), axes.end(),
            [](const CopyAxis& a, const CopyAxis& b) { return a.to_stride > b.to_stride; });
  std::vector<CopyAxis> result;
  for (const CopyAxis& axis : axes) {
    if (!result.empty() && result.back().from_stride == axis.size * axis.from_stride &&
        result.back().to_stride == axis.size * axis.to_stride) {
      result.back() = {result.back().size * axis.size, axis.from_stride, axis.to_stride};
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

}  // namespace

HWY_EXPORT(copy_matrix);

StridedCopy::StridedCopy(size_t element_size, std::vector<CopyAxis> axes)
    : element_size_(static_cast<int64_t>(element_size)) {
  axes = simplified(std::move(axes));
  if (!axes.empty()) {
    columns_ = axes.back();
    axes.pop_back();
  }
  if (!axes.empty()) {
    auto chosen = std::find_if(axes.begin(), axes.end(),
                               [](const CopyAxis& axis) { return axis.from_stride == 1; });
    if (chosen == axes.end() || std::abs(columns_.from_stride) <= 1) {
      chosen = axes.end() - 1;
    }
    // A matrix of a few elements, such as one block of a space-to-depth, would be all overhead.
    constexpr int64_t kFewestElements = 16;
    const auto is_enough = [&](const CopyAxis& axis) {
      return axis.size * columns_.size >= kFewestElements;
    };
    const auto innermost = std::find_if(axes.rbegin(), axes.rend(), is_enough);
    if (!is_enough(*chosen) && innermost != axes.rend()) {
      chosen = innermost.base() - 1;
    }
    rows_ = *chosen;
    axes.erase(chosen);
  }
  for (const CopyAxis& axis : axes) {
    from_matrices_.push_back({axis.size, axis.from_stride});
    to_matrices_.push_back({axis.size, axis.to_stride});
  }
  constexpr int64_t kPiece = 8192;
  constexpr int64_t kTransposedRows = 64;
  const int64_t least_rows = rows_.from_stride == 1 ? std::min(rows_.size, kTransposedRows) : 1;
  piece_columns_ = std::clamp<int64_t>(columns_.size, 1, kPiece / std::max<int64_t>(least_rows, 1));
  piece_rows_ = std::clamp<int64_t>(rows_.size, 1, kPiece / piece_columns_);
}

void StridedCopy::run(const std::byte* from, std::byte* to, ThreadPool& pool) const {
  const int64_t down = divide_up(rows_.size, piece_rows_);
  const int64_t across = divide_up(columns_.size, piece_columns_);
  const auto copy_pieces = [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t matrix = piece / across / down;
      const int64_t row = piece / across % down * piece_rows_;
      const int64_t column = piece % across * piece_columns_;
      const int64_t source = offset_of(from_matrices_, matrix) + row * rows_.from_stride +
                             column * columns_.from_stride;
      const int64_t target =
          offset_of(to_matrices_, matrix) + row * rows_.to_stride + column * columns_.to_stride;
      CopyAxis rows = rows_;
      CopyAxis columns = columns_;
      rows.size = std::min(piece_rows_, rows.size - row);
      columns.size = std::min(piece_columns_, columns.size - column);
      const auto copy = HWY_DYNAMIC_DISPATCH(copy_matrix);
      copy(from + source * element_size_, to + target * element_size_, rows, columns,
           element_size_);
    }
  };
  parallel_runs(pool, count_of(from_matrices_) * down * across, piece_rows_ * piece_columns_,
                copy_pieces);
}

}  // namespace plumb
#endif
