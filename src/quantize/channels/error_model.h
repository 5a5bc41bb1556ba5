#pragma once

// An estimate of the rounding error around a group of channels, as a function of its factors. All
// errors are mean squares at the results of the layers that read the group, in the model's own
// units, and rounding is taken to add uniform noise.

#include <Eigen/Core>
#include <array>
#include <map>
#include <vector>

#include "quantize/plan.h"
#include "quantize/tuning/profiles.h"

namespace plumb {

/// The estimate for one group. Arrays of factors have an entry for each of its channels.
class GroupErrors {
 public:
  double total(const Eigen::ArrayXf& factors) const;

  /// The factors, raised until a tensor's range ends below each channel's share of a ReLU6's bound.
  /// The quantized model then needs no bounds, which would keep runtimes from their fused kernels.
  Eigen::ArrayXf within_bounds(Eigen::ArrayXf factors) const;

  /// For each channel, the share of its tensors' levels that it needs, up to a common factor.
  const Eigen::ArrayXf& reaches() const { return reaches_; }

  /// The same, as each half of the calibration samples alone would have it.
  const std::array<Eigen::ArrayXf, 2>& half_reaches() const { return half_reaches_; }

  /// For each channel, 1, or -1 if it is turned over so that it reaches furthest above zero, as the
  /// others do. All else here is for the channels as they then are.
  const Eigen::ArrayXf& signs() const { return signs_; }

  /// For each channel, the most values other than zero that one of its tensors has shown.
  Eigen::ArrayXf nonzero_counts() const;

  /// For each channel, the largest weight that reads or that gives it, relative to its scale.
  Eigen::ArrayXf reader_peaks() const;
  Eigen::ArrayXf writer_peaks() const;

 private:
  friend class ErrorModel;

  struct Extremes {
    explicit Extremes(const ChannelStatistics& seen);

    /// With this share of the levels below zero.
    Eigen::ArrayXf reaches(float below) const {
      return (depths / below).max(heights / (1 - below));
    }

    void turn(const Eigen::ArrayXf& signs);

    Eigen::ArrayXf depths;  // below zero
    Eigen::ArrayXf heights;
  };

  struct TensorTerm {
    std::vector<size_t> channels;
    Extremes all;
    std::array<Extremes, 2> halves;
    Eigen::ArrayXf nonzero_shares;
    Eigen::ArrayXf mean_squares;
    double count = 0;  // of values in each channel
    float bound = 0;   // if a ReLU6 gives it
  };

  struct LayerTerm {
    double error(const Eigen::ArrayXf& on_inputs, const Eigen::ArrayXf& on_outputs) const;

    std::vector<size_t> channels;  // the group's, for its inputs or else its outputs
    Eigen::ArrayXXf peaks;         // by output and by channel of its group, over the taps
    Eigen::ArrayXXi inputs;        // the input channel of each of those
    Eigen::ArrayXf variances;      // of the inputs, times the taps and the noise of one weight
    Eigen::ArrayXf importance;     // of each output
    Eigen::ArrayXf other_factors;  // on the side that is not the group's
    bool shares_scale = false;
  };

  double error_of(const TensorTerm& tensor, const Eigen::ArrayXf& factors) const;
  void turn_upwards();
  void find_reaches();

  const Scheme* scheme_ = nullptr;
  std::vector<TensorTerm> tensors_;
  std::vector<LayerTerm> readers_;
  std::vector<LayerTerm> writers_;
  Eigen::ArrayXf gains_;  // from an error in each channel to the readers' results
  Eigen::ArrayXf reaches_;
  std::array<Eigen::ArrayXf, 2> half_reaches_;
  Eigen::ArrayXf signs_;
};

class ErrorModel {
 public:
  /// All four must outlive it and its estimates.
  ErrorModel(const CalibratedGraph& source, std::span<const ChannelGroup> groups,
             const Profiles& profiles, const Scheme& scheme);

  bool has_dead_channels(size_t group) const;

  /// With the factors that other groups have been given so far.
  GroupErrors errors(size_t index) const;

  void settle(size_t group, const GroupErrors& errors, const Eigen::ArrayXf& factors);

 private:
  struct Place {
    size_t group;
    const ChannelGroup::Member* member;
  };

  std::vector<GroupErrors::TensorTerm> tensor_terms(size_t group) const;
  GroupErrors::LayerTerm layer_term(size_t index, Eigen::ArrayXf* gains) const;
  Eigen::ArrayXf input_variances(size_t layer, Eigen::Index count) const;
  Eigen::ArrayXf known(const std::vector<Eigen::ArrayXf>& by_group, ValueId id,
                       Eigen::Index count) const;

  const CalibratedGraph& source_;
  std::span<const ChannelGroup> groups_;
  const Profiles& profiles_;
  const Scheme& scheme_;
  std::map<ValueId, Place> places_;
  std::vector<Eigen::ArrayXf> factors_;  // by group; empty until it is settled
  std::vector<Eigen::ArrayXf> gains_;
};

}  // namespace plumb
