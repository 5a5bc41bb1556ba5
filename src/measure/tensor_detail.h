#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "measure/discrepancy.h"
#include "measure/range.h"
#include "tensor/tensor.h"

namespace plumb {

/// Signal and error, summed one value at a time. Places where the expected value is not finite are
/// passed over.
class ErrorTally {
 public:
  void add(float expected, float actual);

  /// kExactDb without any error, and kBrokenDb after a new NaN or infinity.
  double sqnr_db() const;

 private:
  double signal_ = 0;
  double noise_ = 0;
  bool is_broken_ = false;
};

/// Where a tensor differs: two of its axes, cut into cells that pool all the other axes.
struct ErrorMap {
  static constexpr int64_t kMostCells = 64;  ///< Along each side.

  /// Absent where the tensor has too few axes longer than one.
  std::optional<size_t> row_axis;
  std::optional<size_t> column_axis;
  size_t columns = 1;
  std::vector<ErrorTally> cells;  ///< Row by row.
};

/// Both tensors are float32, of one shape. A feature map's channels are pooled.
ErrorMap map_errors(const Tensor& expected, const Tensor& actual, size_t channel_axis);

/// What is worth drawing of one tensor, over any number of samples, in constant memory.
class TensorDetail {
 public:
  static constexpr size_t kMostChannelGroups = 128;

  /// Bin `i` counts the magnitudes from 2^(kLowestOctave + i / 2) up.
  static constexpr int kLowestOctave = -127;
  static constexpr size_t kBinCount = 512;

  /// One channel, or several neighbours if there are many.
  struct ChannelGroup {
    float min = std::numeric_limits<float>::infinity();
    float max = -std::numeric_limits<float>::infinity();
    ErrorTally error;
  };

  /// Takes in expected values, in float32. Channels are those of the first tensor that is added;
  /// one with another number of them adds to all but the channels.
  void add(const Tensor& expected, size_t channel_axis);

  /// Compares a tensor that has been added. One of another shape is passed over.
  void compare(const Tensor& expected, const Tensor& actual, const std::string& sample);

  const Range& range() const { return range_; }
  int64_t count() const { return count_; }
  const std::vector<int64_t>& magnitudes() const { return magnitudes_; }

  size_t channel_axis() const { return channel_axis_; }
  size_t channel_count() const { return channel_count_; }
  const std::vector<ChannelGroup>& channels() const { return channels_; }

  /// What became of finite values, other than zeros for `lost`.
  struct Fates {
    int64_t infinite = 0;
    int64_t nan = 0;
    int64_t lost = 0;  ///< They became zero.
  };
  const Fates& fates() const { return fates_; }

  /// The sample on which it differs most.
  struct Worst {
    std::string sample;
    Shape shape;
    double sqnr_db = kExactDb;
    ErrorMap map;
  };
  const std::optional<Worst>& worst() const { return worst_; }

 private:
  /// Calls `visit(group, position)` for each element, if the tensor has the usual channels.
  template <typename Visit>
  void each_in_channels(const Tensor& tensor, const Visit& visit);

  Range range_;
  int64_t count_ = 0;
  std::vector<int64_t> magnitudes_ = std::vector<int64_t>(kBinCount);
  size_t channel_axis_ = 0;
  size_t channel_count_ = 0;
  std::vector<ChannelGroup> channels_;
  Fates fates_;
  std::optional<Worst> worst_;
};

}  // namespace plumb
