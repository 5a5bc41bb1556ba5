#include "buffers/search.h"

#include <algorithm>
#include <set>

namespace plumb::buffers {
namespace {

/// A layout passes the screen with this rank correlation.
constexpr double kLeastConcordance = 0.6;
/// So many layouts are fitted, and more if they all pass the screen perfectly, as on a ramp.
constexpr size_t kFinalists = 12;
constexpr size_t kFinalistsInRamps = 64;
constexpr double kLeastAgreement = 2.5;  // about 12 dB
constexpr double kSpareEvidence = 9;     // bits; unrelated data then pass about 1 time in 500
constexpr double kSubnormalCost = 2;     // mistakes
constexpr size_t kFewValues = 16;
constexpr int64_t kMostPadding = 256;  // times the tensor's size
constexpr int64_t kLeastKept = 8;      // a truncated buffer must hold at least 1/8 of the tensor
constexpr int64_t kMostTrialsOfReading = 400'000;

bool has_few_values(const Planes& planes) {
  std::set<double> values;
  for (const std::vector<Point>& plane : planes) {
    for (size_t i = 0; i < plane.size() && values.size() < kFewValues; ++i) {
      values.insert(plane[i].expected);
    }
  }
  return values.size() < kFewValues;
}

/// Whether casting the expected values to `dtype` gives the actual ones, however lossy the cast. A
/// buffer of zeros counts only if `may_be_blank`.
bool is_cast(const Planes& planes, DType dtype, bool may_be_blank) {
  bool is_rounded = true;
  bool is_truncated = is_integer(dtype);
  bool is_blank = true;
  for (const std::vector<Point>& plane : planes) {
    for (const Point& point : plane) {
      const double rounded = is_float(dtype) ? round_to(dtype, static_cast<float>(point.expected))
                                             : std::nearbyint(point.expected);
      is_rounded = is_rounded && point.actual == rounded;
      is_truncated = is_truncated && point.actual == std::trunc(point.expected);
      is_blank = is_blank && point.actual == 0;
    }
  }
  return (is_rounded || is_truncated) && (may_be_blank || !is_blank);
}

/// Small integers, read as floats, are all subnormal, and so look like a tensor with a tiny scale.
bool is_all_subnormal(const Planes& planes, DType dtype) {
  const auto is_subnormal = [&](const Point& point) {
    return std::abs(point.actual) < format_of(dtype).smallest_normal;
  };
  return is_float(dtype) && std::all_of(planes.begin(), planes.end(), [&](const auto& plane) {
           return std::all_of(plane.begin(), plane.end(), is_subnormal);
         });
}

class Search {
 public:
  Search(const Target& target, const DumpedTensor& actual)
      : target_(target),
        frame_(target.frame),
        landmarks_(target.frame, target.values.values<float>()),
        face_(at_face_value(actual, target.dtype)),
        readings_(readings_of(actual, target.dtype)) {}

  std::optional<Explanation> run(bool allow_padding) {
    for (const Elements& elements : readings_) {
      if (elements.count() * elements.width() == elements.byte_count() &&
          elements.count() == frame_.count) {
        try_cast(elements);
        try_dense(elements);
      }
    }
    if (best_ || !allow_padding) {
      return best_;
    }
    try_cut_off(/*by_other_type=*/true);
    for (const Elements& elements : readings_) {
      // Stop at narrower types: a wide element's upper half can pass for a padded narrow element.
      if (best_ && best_->elements.width() > elements.width()) {
        break;
      }
      if (elements.count() >= frame_.count && elements.count() <= frame_.count * kMostPadding) {
        try_padded(elements);
      }
    }
    // Try truncation last, since several narrow elements together can pass for one wide element.
    if (!best_) {
      try_cut_off(/*by_other_type=*/false);
    }
    return best_;
  }

 private:
  struct Finalist {
    Arrangement arrangement;
    double concordance = 0;
  };

  double cost_of(const Elements& elements, const Arrangement& arrangement) const {
    const bool has_rest = elements.count() != frame_.count;
    const bool is_padded =
        arrangement.has_gaps(frame_) || (has_rest && !is_sized_for_other_type(target_, elements));
    const std::array<bool, 7> mistakes = {elements.dtype != target_.dtype,
                                          elements.is_misread(),
                                          elements.is_swapped,
                                          arrangement.is_transposed(frame_),
                                          arrangement.has_other_channel_order(frame_),
                                          is_padded,
                                          arrangement.header > 0};
    return static_cast<double>(std::count(mistakes.begin(), mistakes.end(), true)) +
           arrangement.flip_count(frame_) + (arrangement.channels.empty() ? 0 : 0.25);
  }

  bool cannot_win(double cost) const {
    return best_ && best_->scaling.is_exact && cost >= best_cost_;
  }

  void offer(Explanation explanation, double cost) {
    const Scaling& scaling = explanation.scaling;
    bool wins = !best_ || (scaling.is_exact && !cannot_win(cost));
    if (best_ && !best_->scaling.is_exact && !scaling.is_exact) {
      wins = scaling.agreement - best_->scaling.agreement > kBitsPerMistake * (cost - best_cost_);
    }
    if (wins) {
      best_ = std::move(explanation);
      best_cost_ = cost;
    }
  }

  /// Tries a plain cast. It fits no parameters, so it skips the evidence test and works even for a
  /// single element.
  void try_cast(const Elements& elements) {
    const Arrangement plain = Arrangement::plain(frame_);
    const double cost = cost_of(elements, plain);
    const bool is_integers_as_floats = is_integer(elements.dtype) && is_float(elements.taken_for);
    if (cannot_win(cost) || elements.is_swapped ||
        (elements.is_misread() && !is_integers_as_floats)) {
      return;
    }
    const Planes planes = landmarks_.gather(elements, plain);
    // Values that have passed through a narrow type can look as if they had been scaled a little.
    const auto went_through = [&](DType type) {
      return cost == 0 && is_cast(planes, type, /*may_be_blank=*/false);
    };
    const bool is_declared = elements.taken_for == elements.dtype;
    if (is_cast(planes, elements.dtype, /*may_be_blank=*/is_declared) ||
        went_through(DType::BFloat16) || went_through(DType::Int32)) {
      Scaling scaling{.is_exact = true};
      scaling.slack.step = is_float(elements.dtype) ? 0 : 1;
      scaling.slack.relative = is_narrow_float(elements.dtype) ? 0x1p-8 : 0;
      offer({elements, plain, scaling}, cost);
    }
  }

  bool is_believable(const Explanation& explanation, const Planes& planes, double cost) const {
    const Scaling& scaling = explanation.scaling;
    if (scaling.evidence < kSpareEvidence + std::log2(static_cast<double>(trials_))) {
      return false;
    }
    if (scaling.is_exact || (cost == 0 && scaling.agreement >= kLeastAgreement)) {
      return true;
    }
    // Masks and labels mostly agree by chance, so with few distinct values the fit must be exact.
    return scaling.agreement >= kLeastAgreement && !has_few_values(planes) &&
           landmarks_.fine_concordance(explanation.elements, explanation.arrangement) >=
               kLeastConcordance;
  }

  void examine(const Elements& elements, const Arrangement& arrangement) {
    double cost = cost_of(elements, arrangement);
    if (cannot_win(cost)) {
      return;
    }
    const Planes planes = landmarks_.gather(elements, arrangement);
    Explanation explanation{elements, arrangement,
                            fit_scaling(planes, elements.dtype, target_.dtype)};
    cost += explanation.scaling.cost;
    if (!explanation.scaling.is_identity() && is_all_subnormal(planes, elements.dtype)) {
      cost += kSubnormalCost;
    }
    if (is_believable(explanation, planes, cost)) {
      offer(std::move(explanation), cost);
    }
  }

  void examine_other_channel_order(const Elements& elements, Arrangement arrangement) {
    if (cannot_win(cost_of(elements, arrangement)) || frame_.channel == kNoAxis) {
      return;
    }
    std::vector<int64_t> order = landmarks_.match_channels(elements, arrangement);
    if (!order.empty()) {
      const bool is_reversed = std::is_sorted(order.rbegin(), order.rend());
      arrangement.is_flipped[frame_.channel] = is_reversed;
      arrangement.channels = is_reversed ? std::vector<int64_t>() : std::move(order);
      examine(elements, arrangement);
    }
  }

  /// Keeps the layouts with the highest concordance, and among equals the earliest. More are kept
  /// if all score 1, as many do on monotonic data.
  void screen(const Elements& elements, const Arrangement& unflipped) {
    visit_flips(frame_, unflipped, [&](const Arrangement& arrangement) {
      ++trials_;
      const double concordance = landmarks_.concordance(elements, arrangement);
      if (concordance < kLeastConcordance) {
        return;
      }
      const auto place = std::find_if(finalists_.begin(), finalists_.end(), [&](const Finalist& f) {
        return f.concordance < concordance;
      });
      finalists_.insert(place, {arrangement, concordance});
      if (finalists_.size() >
          (finalists_.back().concordance < 1 ? kFinalists : kFinalistsInRamps)) {
        finalists_.pop_back();
      }
    });
  }

  void examine_finalists(const Elements& elements) {
    for (const Finalist& finalist : finalists_) {
      examine(elements, finalist.arrangement);
    }
    if (!finalists_.empty()) {
      examine_other_channel_order(elements, finalists_.front().arrangement);
    }
    finalists_.clear();
  }

  void try_dense(const Elements& elements) {
    const std::vector<Arrangement> arrangements = dense_arrangements(frame_);
    // If the buffer nearly matches with no conversion at all, other element types are not tried.
    if (cannot_win(cost_of(elements, arrangements.front())) || (best_ && best_cost_ == 0)) {
      return;
    }
    const bool is_likely = !elements.is_swapped && !elements.is_misread();
    for (const Arrangement& arrangement : arrangements) {
      screen(elements, arrangement);
    }
    if (is_likely) {
      examine(elements, arrangements.front());
    }
    examine_finalists(elements);
    // Shuffled channels of a feature map show no concordance until they are matched.
    for (size_t i = 0; i < arrangements.size() && is_likely && !best_; ++i) {
      examine_other_channel_order(elements, arrangements[i]);
    }
  }

  void try_cut_off(bool by_other_type) {
    for (const Elements& elements : readings_) {
      if (elements.count() < frame_.count && elements.count() * kLeastKept >= frame_.count &&
          (elements.is_misread() && is_sized_for_other_type(target_, elements)) == by_other_type) {
        try_dense(elements);
      }
    }
  }

  /// The budget of padded layouts to try, which is larger for a likelier element type.
  int64_t trials_for(const Elements& elements) const {
    if (elements.is_swapped || elements.is_misread()) {
      return kMostTrialsOfReading / 100;
    }
    return kMostTrialsOfReading / (elements.dtype == face_.dtype ? 1 : 4);
  }

  void try_padded(const Elements& elements) {
    const int64_t last_trial = trials_ + trials_for(elements);
    if (cannot_win(cost_of(elements, Arrangement::plain(frame_)))) {
      return;
    }
    visit_padded(frame_, elements.count(), elements.width(), [&](const Arrangement& arrangement) {
      if (trials_ < last_trial) {
        screen(elements, arrangement);
      }
    });
    examine_finalists(elements);
  }

  const Target& target_;
  const Frame& frame_;
  Landmarks landmarks_;
  Elements face_;
  std::vector<Elements> readings_;
  std::vector<Finalist> finalists_;
  int64_t trials_ = 1;
  std::optional<Explanation> best_;
  double best_cost_ = 0;
};

}  // namespace

std::optional<Explanation> find_explanation(const Target& target, const DumpedTensor& actual,
                                            bool allow_padding) {
  if (target.frame.count == 0 || actual.tensor.size() == 0) {
    return std::nullopt;
  }
  return Search(target, actual).run(allow_padding);
}

}  // namespace plumb::buffers
