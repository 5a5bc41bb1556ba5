#include "quantize/statistics.h"

#include <fmt/core.h>

#include <array>
#include <numeric>

#include "kernels/thread_pool.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A histogram is filled from about this many values, however many the samples hold.
constexpr size_t kCountedValues = size_t{1} << 20U;

/// Primes, so that a stride does not keep to the same channels or columns.
constexpr std::array<size_t, 14> kStrides = {1, 3, 5, 7, 11, 13, 17, 23, 31, 43, 61, 89, 127, 251};

/// A sample that is this many times louder than all others gets a note, since it alone sets the
/// ranges.
constexpr double kOddFactor = 4;
constexpr size_t kSamplesToTellOdd = 3;

class CalibrationObserver final : public Observer {
 public:
  CalibrationObserver(const Graph& graph, const Layout& layout, size_t sample_count,
                      TensorWatcher* also, ThreadPool& pool)
      : graph_(graph),
        layout_(layout),
        sample_count_(sample_count),
        also_(also),
        pool_(pool),
        statistics_(layout.tensors.size()) {}

  void begin(size_t sample, const std::string& origin, const Tensors& inputs) {
    origin_ = origin;
    sample_ = sample;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Observed input{inputs[i], std::vector<int64_t>(inputs[i].rank())};
      std::iota(input.order.begin(), input.order.end(), 0);
      add(graph_.inputs()[i], input);
    }
  }

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    for (size_t i = 0; i < results.size() && &graph == &graph_; ++i) {
      add(node.outputs[i], results[i]);
    }
  }

  std::vector<TensorStatistics> finish() && { return std::move(statistics_); }

 private:
  void add(ValueId id, const Observed& result) {
    const size_t tensor = layout_.tensor_of[id];
    if (tensor == kNone) {
      if (also_ != nullptr && layout_.tensors.empty()) {
        also_->watch(id, result, sample_);  // Only weights are rounded, by what their layers read.
      }
      return;
    }
    pool_.parallel_for(2, [&](int64_t task, int /*thread*/) {
      if (task == 0 && also_ != nullptr) {
        also_->watch(id, result, sample_);
      } else if (task == 1 && layout_.tensors[tensor].root == id) {
        add_to(statistics_[tensor], result);
      }
    });
  }

  void add_to(TensorStatistics& statistics, const Observed& result) const {
    const std::span<const float> values = result.stored.values<float>();
    Range range;
    range.add(values);
    statistics.range.merge(range);
    if (range.has_finite()) {
      statistics.mean_least += range.min() / static_cast<double>(sample_count_);
      statistics.mean_greatest += range.max() / static_cast<double>(sample_count_);
    }
    statistics.peaks.add(range.peak(), origin_);
    statistics.inverse_peaks.add(1 / range.peak(), origin_);
    statistics.shape = result.shape();
    const size_t stride = histogram_stride(values.size(), sample_count_);
    statistics.histogram.add(values, sample_ % stride, stride);
  }

  const Graph& graph_;
  const Layout& layout_;
  size_t sample_count_;
  TensorWatcher* also_;
  ThreadPool& pool_;
  size_t sample_ = 0;
  std::string origin_;
  std::vector<TensorStatistics> statistics_;
};

/// The graph's own outputs stay, after the others, so that all of it still runs.
Graph with_outputs_first(Graph graph, ValueIds outputs) {
  outputs.insert(outputs.end(), graph.outputs().begin(), graph.outputs().end());
  graph.set_outputs(std::move(outputs));
  return graph;
}

}  // namespace

void TopTwo::add(double value, const std::string& of_sample) {
  second = std::max(second, std::min(first, value));
  if (value > first) {
    first = value;
    origin = of_sample;
  }
}

size_t histogram_stride(size_t size, size_t sample_count) {
  const size_t wanted = std::max<size_t>(size * sample_count / kCountedValues, 1);
  return *std::prev(std::upper_bound(kStrides.begin(), kStrides.end(), wanted));
}

size_t stored_axis(const Observed& result, int64_t axis) {
  const auto wanted = static_cast<int64_t>(resolve_axis(axis, result.order.size()));
  return static_cast<size_t>(std::find(result.order.begin(), result.order.end(), wanted) -
                             result.order.begin());
}

std::vector<TensorStatistics> gather_statistics(const Graph& graph, const Layout& layout,
                                                Workspace& workspace, TensorWatcher* also,
                                                const ValueIds& remembered) {
  const auto results =
      remembered.empty() ? nullptr : std::make_shared<KnownResults>(graph, remembered);
  const Engine engine = workspace.build_as_shipped(with_outputs_first(graph, remembered));
  CalibrationObserver observer(engine.graph(), layout, workspace.samples().size(), also,
                               workspace.pool());
  size_t next = 0;
  workspace.observe(
      engine, workspace.all_samples(), "Calibrating", observer,
      [&](const Sample& sample) { observer.begin(next++, sample.origin, sample.inputs); },
      results.get());
  if (results) {
    workspace.set_known_results(results);
  }
  return std::move(observer).finish();
}

std::optional<std::string> describe_odd_sample(const Graph& graph, const Layout& layout,
                                               const std::vector<TensorStatistics>& statistics,
                                               size_t sample_count) {
  for (size_t i = 0; i < statistics.size() && sample_count >= kSamplesToTellOdd; ++i) {
    const ValueId id = layout.tensors[i].root;
    const TopTwo& loud = statistics[i].peaks;
    const TopTwo& faint = statistics[i].inverse_peaks;
    const auto describe = [&](const std::string& sample, double own, std::string_view bound,
                              double others) {
      return fmt::format(
          "calibration sample {} is unlike the others: '{}' reaches {} there, and {} {} "
          "elsewhere; was it prepared in another way?",
          sample, graph.value(id).name, readable(own), bound, readable(others));
    };
    if (loud.first > kOddFactor * loud.second && loud.second > 0) {
      return describe(loud.origin, loud.first, "at most", loud.second);
    }
    // Look for small values only in the first tensor: deeper in, they are common and harmless.
    if (i == 0 && faint.first > kOddFactor * kOddFactor * faint.second) {
      return describe(faint.origin, 1 / faint.first, "at least", 1 / faint.second);
    }
  }
  return std::nullopt;
}

}  // namespace plumb
