#pragma once

#include <optional>
#include <string>
#include <vector>

#include "candidates/workspace.h"
#include "measure/histogram.h"
#include "measure/range.h"
#include "quantize/layout.h"

namespace plumb {

/// The two largest of a figure that each sample has, and the sample with the largest.
struct TopTwo {
  double first = 0;
  double second = 0;
  std::string origin;

  void add(double value, const std::string& of_sample);
};

struct TensorStatistics {
  Range range;
  Histogram histogram;
  double mean_least = 0;  ///< The mean, over samples, of each sample's minimum.
  double mean_greatest = 0;
  TopTwo peaks;
  TopTwo inverse_peaks;
  Shape shape;  ///< On the last sample.
};

/// Is shown each value that is rounded, copies included, on each calibration sample. The calls come
/// one at a time, but from any of the pool's threads.
class TensorWatcher {
 public:
  virtual ~TensorWatcher() = default;
  virtual void watch(ValueId id, const Observed& value, size_t sample) = 0;
};

/// Runs the float32 graph on the workspace's samples, in bounded memory. The result has an entry
/// for each of the layout's tensors. `also` watches the same runs. The `remembered` values, if
/// there are any, become the workspace's known results.
std::vector<TensorStatistics> gather_statistics(const Graph& graph, const Layout& layout,
                                                Workspace& workspace, TensorWatcher* also = nullptr,
                                                const ValueIds& remembered = {});

/// How far apart to take a tensor's `size` values on each sample, so that a histogram is filled
/// from about a million in all.
size_t histogram_stride(size_t size, size_t sample_count);

/// A note on a sample whose values are far larger or smaller than all others', if there is one.
std::optional<std::string> describe_odd_sample(const Graph& graph, const Layout& layout,
                                               const std::vector<TensorStatistics>& statistics,
                                               size_t sample_count);

/// The axis of `result.stored` that holds an axis of the value, which may count from the end.
size_t stored_axis(const Observed& result, int64_t axis);

}  // namespace plumb
