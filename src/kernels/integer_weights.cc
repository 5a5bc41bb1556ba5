#include "kernels/integer_weights.h"

#include <array>
#include <cstring>

#include "kernels/parallel.h"

namespace plumb {
namespace {

constexpr int32_t kPlaneSize = 1 << IntegerScheme::kPlaneBits;

int32_t span_of(DType type) {
  return size_of(type) == 1 ? UINT8_MAX : UINT16_MAX;
}

/// Rounded to nearest, so that the lower plane is within 128 of zero, and the upper within 256.
int32_t upper_plane(int32_t weight) {
  return (weight + kPlaneSize / 2) >> IntegerScheme::kPlaneBits;
}

/// They are as even as whole steps allow, because a short one leaves few pairs to choose from.
std::vector<MatchedWindow> windows_of_run(int64_t length) {
  constexpr int64_t kTerms = 4;
  const int64_t steps = divide_up(length, kTerms);
  const int64_t count = divide_up(length, MatchedWindow::kBytes);
  const int64_t last_load = std::max<int64_t>(length - MatchedWindow::kBytes, 0);
  std::vector<MatchedWindow> windows;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * steps / count * kTerms;
    const int64_t end = std::min((i + 1) * steps / count * kTerms, length);
    windows.push_back({first, end - first, std::min(first, last_load)});
  }
  return windows;
}

}  // namespace

IntegerScheme IntegerScheme::choose(const Operands& operands) {
  const auto& [input, input_zero, weights, zeros, has_constant_weights, by_channel, are_paired] =
      operands;
  const auto [least_zero, most_zero] = std::minmax_element(zeros.begin(), zeros.end());
  const int32_t least = lowest_level(weights) - *most_zero;
  const int32_t most = lowest_level(weights) + span_of(weights) - *least_zero;
  const bool has_bytes = size_of(input) == 1;
  const bool fits_quads = has_bytes && least >= INT8_MIN && most <= INT8_MAX;
  const IntegerKernels kernels = integer_kernels();

  IntegerScheme scheme{.most_vectors = kernels.most_vectors};
  if (by_channel) {
    scheme.step = has_bytes ? IntegerStep::ByteChannels : IntegerStep::ShortChannels;
  } else if (fits_quads && kernels.has_quads) {
    scheme.step = IntegerStep::Quads;
  } else if (fits_quads && kernels.has_paired_quads && has_constant_weights && are_paired()) {
    scheme.step = IntegerStep::PairedQuads;
  } else if (fits_quads && kernels.has_matched_quads && has_constant_weights) {
    scheme.step = IntegerStep::MatchedQuads;
    scheme.most_vectors = kMostMatchedVectors;
  }
  if (has_bytes && scheme.step != IntegerStep::Pairs) {
    scheme.input_type = scheme.step == IntegerStep::Quads ? kernels.quad_input : DType::UInt8;
    scheme.input_offset = lowest_level(input) - lowest_level(scheme.input_type);
  } else {
    scheme.input_offset = has_bytes ? input_zero : lowest_level(input) - INT16_MIN;
  }

  const bool splits = size_of(weights) > 1 && (!has_bytes || least < INT16_MIN || most > INT16_MAX);
  scheme.planes = splits ? 2 : 1;
  // A level, its zero point and their difference are all within the type's span of zero.
  const int64_t largest_term =
      int64_t{span_of(input)} * (splits ? kPlaneSize : std::max(-least, most));
  scheme.safe_steps = INT32_MAX / (largest_term * scheme.terms_per_step());
  return scheme;
}

IntegerPanels::IntegerPanels(const IntegerScheme& scheme, int64_t runs, int64_t run_length,
                             int64_t columns)
    : lanes_(integer_kernels().lanes),
      vectors_(divide_up(columns, lanes_)),
      count_(divide_up(vectors_, scheme.most_vectors)),
      planes_(scheme.planes),
      steps_per_run_(divide_up(run_length, scheme.terms_per_step())),
      steps_(runs * steps_per_run_) {
  for (int64_t panel = 0; panel <= count_; ++panel) {
    first_columns_.push_back(panel * vectors_ / count_ * lanes_);
  }
  if (scheme.is_matched()) {
    windows_ = windows_of_run(run_length);
    bounds_ = runs * std::ssize(windows_) + 1;
  }
}

std::vector<int64_t> IntegerMatrices::depth_offsets() const {
  std::vector<int64_t> offsets = {0};
  for (const Extent& extent : depth) {
    std::vector<int64_t> finer;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < extent.size; ++i) {
        finer.push_back(outer + i * extent.stride);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::vector<int64_t> IntegerMatrices::description(const IntegerScheme& scheme) const {
  std::vector<int64_t> numbers = {static_cast<int64_t>(scheme.step), scheme.planes,
                                  integer_kernels().lanes, scheme.most_vectors, run_length};
  for (const Extents& extents : {matrices, depth, {columns}}) {
    numbers.push_back(std::ssize(extents));
    for (const Extent& extent : extents) {
      numbers.insert(numbers.end(), {extent.size, extent.stride});
    }
  }
  numbers.insert(numbers.end(), zero_points.begin(), zero_points.end());
  return numbers;
}

IntegerPacker::IntegerPacker(const IntegerScheme& scheme, IntegerMatrices source)
    : scheme_(scheme),
      source_(std::move(source)),
      panels_(source_.panels(scheme)),
      depth_offsets_(source_.depth_offsets()) {}

template <typename Level, typename Term>
void IntegerPacker::pack_panel(const Level* from, int32_t* to, int64_t matrix,
                               int64_t panel) const {
  constexpr int64_t kTermsPerLane = sizeof(int32_t) / sizeof(Term);
  const int64_t first = panels_.first_column(panel);
  const int64_t width = panels_.width(panel);
  const int64_t columns = std::min(width, source_.columns.size - first);
  const int64_t stride = source_.columns.stride;
  from += offset_of(source_.matrices, matrix) + first * stride;
  to += matrix * panels_.size();

  std::array<int32_t, IntegerBlock::kMostColumns> zeros{};
  for (int64_t i = 0; i < columns; ++i) {
    zeros[i] = source_.zero_point(matrix, first + i);
  }
  std::array<int64_t, IntegerBlock::kMostColumns> sums{};
  std::fill(to + panels_.start(panel, 0), to + panels_.start(panel + 1, 0), 0);
  auto* step = reinterpret_cast<std::byte*>(to + panels_.start(panel, 0));
  const int64_t to_upper = scheme_.planes == 1 ? 0 : panels_.steps() * width * kTermsPerLane;
  const auto put = [&](int64_t place, int32_t value) {
    const auto term = static_cast<Term>(value);
    std::memcpy(step + place * int64_t{sizeof(Term)}, &term, sizeof(Term));
  };

  int64_t in_run = 0;
  int64_t in_step = 0;
  for (const int64_t offset : depth_offsets_) {
    for (int64_t i = 0; i < columns; ++i) {
      int32_t weight = from[offset + i * stride] - zeros[i];
      sums[i] += weight;
      if (to_upper != 0) {
        put(to_upper + i * kTermsPerLane + in_step, upper_plane(weight));
        weight -= upper_plane(weight) * kPlaneSize;
      }
      put(i * kTermsPerLane + in_step, weight);
    }
    in_run = in_run + 1 == source_.run_length ? 0 : in_run + 1;
    if (++in_step == scheme_.terms_per_step() || in_run == 0) {
      in_step = 0;
      step += width * int64_t{sizeof(int32_t)};
    }
  }
  std::memcpy(to + 2 * first, sums.data(), static_cast<size_t>(width) * sizeof(int64_t));
}

void IntegerPacker::run(const std::byte* from, int32_t* to, ThreadPool& pool) const {
  const int64_t panels = panels_.count();
  const auto pack = [&]<typename Level>(const Level* levels, int64_t index) {
    if (scheme_.takes_quads()) {
      pack_panel<Level, int8_t>(levels, to, index / panels, index % panels);
    } else {
      pack_panel<Level, int16_t>(levels, to, index / panels, index % panels);
    }
  };
  parallel_runs(pool, count_of(source_.matrices) * panels,
                std::ssize(depth_offsets_) * panels_.width(0), [&](int64_t begin, int64_t end) {
                  dispatch<uint8_t, int8_t, uint16_t, int16_t>(source_.dtype, [&](auto level) {
                    for (int64_t index = begin; index < end; ++index) {
                      pack(reinterpret_cast<const decltype(level)*>(from), index);
                    }
                  });
                });
}

}  // namespace plumb
