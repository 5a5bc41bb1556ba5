#include "kernels/integer_images.h"

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_images.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

/// The subtraction wraps, so between types of one size the signs do not matter.
template <typename Tag, typename From, typename To>
HWY_INLINE auto converted(Tag tag, const From* from, To offset) {
  const auto levels = hn::LoadU(hn::Rebind<From, Tag>(), from);
  if constexpr (sizeof(From) < sizeof(To)) {
    return hn::Sub(hn::PromoteTo(tag, levels), hn::Set(tag, offset));
  } else {
    return hn::Sub(levels, hn::Set(tag, offset));
  }
}

template <typename From, typename To>
HWY_INLINE void convert_line(const From* from, To offset, To* to, int64_t count) {
  const hn::ScalableTag<To> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  if (count < kCount) {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = static_cast<To>(from[i] - offset);
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kCount) {
    const int64_t i = std::min(next, count - kCount);
    hn::StoreU(converted(tag, from + i, offset), tag, to + i);
  }
}

/// A line of `count` elements, from three planes that lie `plane_size` apart.
template <typename From, typename To>
void interleave_line(const From* from, int64_t plane_size, To offset, To* to, int64_t count) {
  constexpr int64_t kPlanes = 3;
  const hn::CappedTag<To, 16 / sizeof(To)> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  int64_t i = 0;
  for (; i + kCount <= count / kPlanes; i += kCount) {
    hn::StoreInterleaved3(converted(tag, from + i, offset),
                          converted(tag, from + plane_size + i, offset),
                          converted(tag, from + 2 * plane_size + i, offset), tag, to + kPlanes * i);
  }
  for (i *= kPlanes; i < count; ++i) {
    to[i] = static_cast<To>(from[i % kPlanes * plane_size + i / kPlanes] - offset);
  }
}

template <typename To>
HWY_INLINE void fill(To* to, int64_t count, To value) {
  const hn::ScalableTag<To> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  if (count < kCount) {
    std::fill_n(to, count, value);
    return;
  }
  for (int64_t next = 0; next < count; next += kCount) {
    hn::StoreU(hn::Set(tag, value), tag, to + std::min(next, count - kCount));
  }
}

template <typename From, typename To>
void stage_as(const Staging& staging, const std::byte* source, std::byte* target, int64_t begin,
              int64_t end) {
  const auto [depth, height, line] = staging.axes;
  const auto padding = static_cast<To>(staging.padding);
  for (int64_t index = begin; index < end; ++index) {
    To* to = reinterpret_cast<To*>(target) + index * line.padded();
    const int64_t plane = index / height.padded();
    const int64_t y = index % height.padded() - height.before;
    const int64_t z = plane % depth.padded() - depth.before;
    if (y < 0 || y >= height.size || z < 0 || z >= depth.size) {
      fill(to, line.padded(), padding);
      continue;
    }
    const int64_t lines = depth.size * height.size;
    const From* image =
        reinterpret_cast<const From*>(source) + plane / depth.padded() * lines * line.size;
    const int64_t start = (z * height.size + y) * line.size;
    const auto offset = static_cast<To>(staging.offset);
    fill(to, line.before, padding);
    if (staging.is_planar) {
      interleave_line(image + start / 3, lines * line.size / 3, offset, to + line.before,
                      line.size);
    } else {
      convert_line(image + start, offset, to + line.before, line.size);
    }
    fill(to + line.before + line.size, line.after, padding);
  }
}

void stage_lines(const Staging& staging, const std::byte* source, std::byte* target, int64_t begin,
                 int64_t end) {
  if (size_of(staging.to) == 1) {
    stage_as<uint8_t, uint8_t>(staging, source, target, begin, end);
  } else if (staging.from == DType::UInt8) {
    stage_as<uint8_t, int16_t>(staging, source, target, begin, end);
  } else if (staging.from == DType::Int8) {
    stage_as<int8_t, int16_t>(staging, source, target, begin, end);
  } else {
    stage_as<int16_t, int16_t>(staging, source, target, begin, end);
  }
}

template <typename Level>
void pool_pixel(const LevelMaxima& maxima, const Level* window, Level* to) {
  const hn::ScalableTag<Level> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  for (int64_t channel = 0; channel < maxima.channels; channel += kCount) {
    auto largest = hn::Set(tag, std::numeric_limits<Level>::min());
    for (const int64_t tap : maxima.taps) {
      largest = hn::Max(largest, hn::LoadU(tag, window + tap + channel));
    }
    const int64_t left = maxima.channels - channel;
    if (left >= kCount) {
      hn::StoreU(largest, tag, to + channel);
    } else {
      Level lanes[kCount];
      hn::StoreU(largest, tag, lanes);
      std::copy_n(lanes, left, to + channel);
    }
  }
}

void pool_pixels(const LevelMaxima& maxima, const std::byte* image, std::byte* results,
                 int64_t begin, int64_t end) {
  dispatch<uint8_t, int8_t, uint16_t, int16_t>(maxima.dtype, [&]<typename Level>(Level /*type*/) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      pool_pixel(maxima, reinterpret_cast<const Level*>(image) + offset_of(maxima.pixels, pixel),
                 reinterpret_cast<Level*>(results) + pixel * maxima.channels);
    }
  });
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {
namespace {

template <typename From, typename To>
void look_up(const std::byte* table, const std::byte* levels, std::byte* results, int64_t begin,
             int64_t end) {
  const auto* entries = reinterpret_cast<const To*>(table);
  const auto* from = reinterpret_cast<const From*>(levels);
  std::transform(from + begin, from + end, reinterpret_cast<To*>(results) + begin,
                 [entries](From level) { return entries[level]; });
}

}  // namespace

HWY_EXPORT(stage_lines);
HWY_EXPORT(pool_pixels);

void Staging::run(const std::byte* source, std::byte* target, ThreadPool& pool) const {
  const int64_t line = axes[2].padded();
  parallel_runs(pool, size() / line, line, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(stage_lines)(*this, source, target, begin, end);
  });
}

void LevelMaxima::run(const std::byte* image, std::byte* results, ThreadPool& pool) const {
  parallel_runs(pool, count_of(pixels), channels, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(pool_pixels)(*this, image, results, begin, end);
  });
}

void LevelTable::run(const std::byte* table, const std::byte* levels, std::byte* results,
                     ThreadPool& pool) const {
  constexpr std::array kByWidths = {look_up<uint8_t, uint8_t>, look_up<uint8_t, uint16_t>,
                                    look_up<uint16_t, uint8_t>, look_up<uint16_t, uint16_t>};
  const auto kernel = kByWidths[2 * (size_of(from) - 1) + size_of(to) - 1];
  parallel_runs(pool, count, 1,
                [&](int64_t begin, int64_t end) { kernel(table, levels, results, begin, end); });
}

}  // namespace plumb
#endif
