#include "quantize/equalization.h"

#include <cmath>
#include <limits>

#include "quantize/channel_links.h"

namespace plumb {
namespace {

constexpr int kSweeps = 3;
constexpr int kWriterLimits = 12;
constexpr int kReaderLimits = 6;

/// A channel's peak counts as at least this share of the tensor's, since a channel that is small on
/// the calibration data may be larger on other data.
constexpr double kFaintestShare = 1.0 / 64;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Values = std::vector<double>;

double largest(const Values& values) {
  return *std::max_element(values.begin(), values.end());
}

double power_of(std::span<const float> taps) {
  double power = 0;
  for (const double tap : taps) {
    power += tap * tap;
  }
  return power;
}

Values output_peaks(const Filters& filters) {
  Values peaks(filters.output_count());
  filters.for_each([&](size_t output, size_t /*input*/, std::span<const float> taps) {
    peaks[output] = std::max(peaks[output], peak_of(taps));
  });
  return peaks;
}

Values input_peaks(const Filters& filters) {
  Values peaks(filters.input_count());
  filters.for_each([&](size_t /*output*/, size_t input, std::span<const float> taps) {
    peaks[input] = std::max(peaks[input], peak_of(taps));
  });
  return peaks;
}

/// Factors that bring the dead channels' peaks down to the largest live one. Sets `is_needed` if
/// any is not 1.
Values taming_factors(const Values& peaks, const ChannelStatistics& channels, bool& is_needed) {
  double live = 0;
  for (size_t i = 0; i < peaks.size(); ++i) {
    live = std::max(live, channels.peak(i) > 0 ? peaks[i] : 0);
  }
  Values factors;
  for (const double peak : peaks) {
    factors.push_back(live > 0 && peak > live ? live / peak : 1);
    is_needed = is_needed || factors.back() != 1;
  }
  return factors;
}

/// What decides the factor of one channel of a link. Errors are those at the readers' results, for
/// ranges of 1, and scale with the square of a range.
struct Channel {
  double peak = 0;          ///< Of the activation.
  double writer_peak = 0;   ///< Of its filter; 0 if that has a scale of its own.
  double reader_peak = 0;   ///< Of the weights that read it.
  double tensor_error = 0;  ///< From rounding the activation; falls as the factor's square.
  double writer_error = 0;  ///< From rounding the filter; likewise.
  double reader_error = 0;  ///< From rounding the readers' weights; grows as the factor's square.
};

struct Solution {
  Values factors;
  double error = kInfinity;
};

/// The best factors that keep the activation within 1, the writer's weights within `writer_limit`,
/// and the readers' weights within `reader_slack` times the least range that those limits allow.
Solution solve_within(const std::vector<Channel>& channels, double writer_limit,
                      double reader_slack) {
  Values most;
  double reader_limit = 0;
  for (const Channel& channel : channels) {
    most.push_back(std::min(1 / channel.peak, channel.writer_peak > 0
                                                  ? writer_limit / channel.writer_peak
                                                  : kInfinity));
    reader_limit = std::max(reader_limit, reader_slack * channel.reader_peak / most.back());
  }
  Solution solution{.error = 0};
  for (size_t i = 0; i < channels.size(); ++i) {
    const Channel& channel = channels[i];
    const double falling =
        channel.tensor_error + writer_limit * writer_limit * channel.writer_error;
    const double growing = reader_limit * reader_limit * channel.reader_error;
    const double balanced =
        falling > 0 && growing > 0 ? std::pow(falling / growing, 0.25) : most[i];
    const double least = reader_limit > 0 ? channel.reader_peak / reader_limit : 0;
    const double factor = std::min(std::max(balanced, least), most[i]);
    solution.factors.push_back(factor);
    solution.error += falling / (factor * factor) + growing * factor * factor;
  }
  return solution;
}

Values solve(const std::vector<Channel>& channels) {
  double full_limit = 0;  // at which the activation alone bounds every factor
  for (const Channel& channel : channels) {
    full_limit = std::max(full_limit, channel.writer_peak / channel.peak);
  }
  Solution best{Values(channels.size(), 1)};
  for (int writer = 0; writer < kWriterLimits; ++writer) {
    for (int reader = 0; reader < kReaderLimits; ++reader) {
      Solution tried =
          solve_within(channels, full_limit * std::exp2(-0.5 * writer), std::exp2(0.25 * reader));
      if (tried.error < best.error) {
        best = std::move(tried);
      }
    }
  }
  return best.factors;
}

class Equalizer {
 public:
  Equalizer(const CalibratedGraph& source, const Scheme& scheme)
      : source_(source), scheme_(scheme), linked_(source) {
    for (ChannelLink& link : linked_.links()) {
      written_by_[link.writer] = &link;
      carrying_[link.tensor] = &link;
    }
  }

  std::optional<Graph> run() && {
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      // Backwards, since how much a channel matters depends on the layers after it.
      for (auto link = linked_.links().rbegin(); link != linked_.links().rend(); ++link) {
        balance(*link);
      }
    }
    return linked_.links().empty() ? std::nullopt : std::optional(linked_.graph());
  }

 private:
  /// The variances of a tensor's channels as they are scaled now. The mean of an error is left to
  /// bias correction.
  Values variances(size_t tensor, size_t count) const {
    const ChannelStatistics& channels = source_.statistics[tensor].channels;
    const auto link = carrying_.find(tensor);
    Values result(count, 1);
    for (size_t i = 0; i < count && channels.channel_count() == count; ++i) {
      result[i] = channels.variance(i) *
                  (link == carrying_.end() ? 1 : std::pow(link->second->factors[i], 2));
    }
    return result;
  }

  /// How much an error in each of a layer's output channels matters to the next layers.
  Values importance(size_t layer) {
    const auto link = written_by_.find(layer);
    Values result(linked_.filters(layer).output_count(), link == written_by_.end() ? 1 : 0);
    for (const size_t reader :
         link == written_by_.end() ? std::vector<size_t>() : link->second->readers) {
      const ChannelStatistics& channels = source_.statistics[link->second->tensor].channels;
      linked_.filters(reader).for_each(
          [&](size_t /*output*/, size_t input, std::span<const float> taps) {
            result[input] += channels.peak(input) > 0 ? power_of(taps) : 0;
          });
    }
    return result;
  }

  double weight_noise() const { return std::exp2(-2.0 * (scheme_.weight_bits - 1)); }

  void add_reader(size_t reader, const Values& variance, std::vector<Channel>& channels) {
    const Filters& filters = linked_.filters(reader);
    const Values matters = importance(reader);
    // Weights count against the range that they share: their filter's, or the whole layer's.
    Values ranges = output_peaks(filters);
    if (!scheme_.per_channel) {
      ranges.assign(ranges.size(), largest(ranges));
    }
    const bool is_free = scheme_.per_channel && filters.is_depthwise();
    filters.for_each([&](size_t output, size_t input, std::span<const float> taps) {
      Channel& channel = channels[input];
      channel.tensor_error += matters[output] * power_of(taps);
      if (!is_free && ranges[output] > 0) {
        channel.reader_peak = std::max(channel.reader_peak, peak_of(taps) / ranges[output]);
        channel.reader_error += weight_noise() * matters[output] * ranges[output] * ranges[output] *
                                static_cast<double>(taps.size()) * variance[input];
      }
    });
  }

  /// Call this while `tensor_error` is still the bare gain from the channel to the readers'
  /// results.
  void add_writer(size_t writer, std::vector<Channel>& channels) {
    const Filters& filters = linked_.filters(writer);
    const ValueId input = source_.graph.node(source_.layout.layers[writer].node).inputs.front();
    const Values variance = variances(source_.layout.tensor_of[input], filters.input_count());
    filters.for_each([&](size_t output, size_t from, std::span<const float> taps) {
      Channel& channel = channels[output];
      channel.writer_peak = std::max(channel.writer_peak, peak_of(taps));
      channel.writer_error +=
          weight_noise() * channel.tensor_error * static_cast<double>(taps.size()) * variance[from];
    });
  }

  void balance(ChannelLink& link) {
    const TensorStatistics& statistics = source_.statistics[link.tensor];
    if (statistics.range.peak() == 0) {
      return;
    }
    std::vector<Channel> channels(link.factors.size());
    const Values variance = variances(link.tensor, channels.size());
    for (const size_t reader : link.readers) {
      add_reader(reader, variance, channels);
    }
    if (!scheme_.per_channel) {
      add_writer(link.writer, channels);
    }
    const bool is_signed = statistics.range.min() < 0 || !scheme_.allows_unsigned;
    for (size_t i = 0; i < channels.size(); ++i) {
      const double seen = statistics.channels.peak(i);
      channels[i].peak = link.factors[i] * std::max(seen, kFaintestShare * statistics.range.peak());
      channels[i].tensor_error *=
          seen > 0 ? std::exp2(-2.0 * (scheme_.activation_bits - (is_signed ? 1 : 0))) : 0;
      channels[i].writer_error *= seen > 0 ? 1 : 0;
    }
    // The factors were solved for a range of 1, so scale them to keep the tensor's original range.
    Values factors = solve(channels);
    for (double& factor : factors) {
      factor *= statistics.range.peak();
    }
    linked_.scale(link, factors);
  }

  const CalibratedGraph& source_;
  const Scheme& scheme_;
  LinkedFilters linked_;
  std::map<size_t, const ChannelLink*> written_by_;
  std::map<size_t, const ChannelLink*> carrying_;
};

}  // namespace

std::optional<Graph> tame_dead_channels(const CalibratedGraph& source) {
  LinkedFilters linked(source);
  bool is_needed = false;
  for (const ChannelLink& link : linked.links()) {
    const ChannelStatistics& channels = source.statistics[link.tensor].channels;
    Filters& writer = linked.filters(link.writer);
    writer.scale_outputs(taming_factors(output_peaks(writer), channels, is_needed));
    for (const size_t index : link.readers) {
      Filters& reader = linked.filters(index);
      reader.scale_inputs(taming_factors(input_peaks(reader), channels, is_needed));
    }
  }
  return is_needed ? std::optional(linked.graph()) : std::nullopt;
}

std::optional<Graph> equalize(const CalibratedGraph& source, const Scheme& scheme) {
  return Equalizer(source, scheme).run();
}

}  // namespace plumb
