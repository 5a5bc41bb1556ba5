#include "buffers/residue.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "buffers/regions.h"
#include "compare/verdict.h"
#include "measure/figures.h"
#include "support/text.h"

namespace plumb::buffers {
namespace {

constexpr double kCloseDb = 40;
constexpr double kSimilarDb = 10;
constexpr double kRelated = 0.5;
constexpr int64_t kFarthestShift = 16;
constexpr int64_t kFarthestFlatShift = 1024;
constexpr size_t kFewestForPattern = 32;
constexpr size_t kSampled = 256;

using Values = std::span<const float>;

/// The two tensors, and the patterns that their difference may have.
class Residue {
 public:
  Residue(const Target& target, const Tensor& actual, const Parties& parties)
      : target_(target),
        frame_(target.frame),
        parties_(parties),
        expected_(target.values.values<float>()),
        actual_(actual.values<float>()),
        db_(db_between(expected_, actual_)) {
    expected_range_.add(expected_);
    actual_range_.add(actual_);
    std::minstd_rand random;
    for (size_t i = 0; i < std::min(kSampled, expected_.size()); ++i) {
      some_.push_back(expected_.size() <= kSampled ? i : random() % expected_.size());
    }
  }

  Finding describe() const {
    for (const auto pattern : {&Residue::as_non_finite, &Residue::as_lost_non_finite,
                               &Residue::as_constant, &Residue::as_rounded, &Residue::as_clipped,
                               &Residue::as_activated, &Residue::as_shifted}) {
      if (std::optional<Finding> finding = (this->*pattern)()) {
        return *finding;
      }
    }
    const std::optional<Finding> located = locate_differences(target_, actual_);
    return located ? *located : as_everywhere();
  }

 private:
  /// Whether applying `change` to the expected values matches the actual ones closely, and at least
  /// 20 dB better than without it.
  template <typename Change>
  bool is_result_of(const Change& change) const {
    const auto is_off = [&](size_t i) {
      return std::abs(change(expected_[i]) - actual_[i]) > 0.02 * actual_range_.peak();
    };
    if (std::any_of(some_.begin(), some_.end(), is_off)) {
      return false;
    }
    std::vector<float> changed(expected_.size());
    std::transform(expected_.begin(), expected_.end(), changed.begin(), change);
    return db_between(changed, actual_) > std::max(kCloseDb, db_ + 20);
  }

  std::optional<Finding> as_non_finite() const {
    if (db_ != kBrokenDb) {
      return std::nullopt;
    }
    std::vector<float> mended(actual_.begin(), actual_.end());
    int64_t count = 0;
    size_t first = 0;
    for (size_t i = mended.size(); i-- > 0;) {
      if (!std::isfinite(mended[i]) && std::isfinite(expected_[i])) {
        mended[i] = expected_[i];
        first = i;
        ++count;
      }
    }
    std::string message =
        fmt::format("{} of {} {} NaN or infinite, the first at {}.", with_commas(count),
                    counted(frame_.count, "element"), count == 1 ? "is" : "are",
                    describe_index(target_.values.shape(), static_cast<int64_t>(first)));
    if (count < frame_.count) {
      const double db = db_between(expected_, mended);
      message += db >= kCloseDb ? " The rest are right."
                                : fmt::format(" The rest are wrong too, at {}.", describe_db(db));
    }
    return Finding{.message = message,
                   .remedy =
                       "If this is a model's output, compare its input first; then <<plumb check>> "
                       "finds where a NaN starts."};
  }

  /// SQNR skips elements whose expected value is NaN or infinite, so it misses differences there.
  std::optional<Finding> as_lost_non_finite() const {
    const auto is_kept = [](float wanted, float found) {
      return std::isfinite(wanted) || wanted == found || (std::isnan(wanted) && std::isnan(found));
    };
    const auto first = std::mismatch(expected_.begin(), expected_.end(), actual_.begin(), is_kept);
    if (db_ < kCloseDb || first.first == expected_.end()) {
      return std::nullopt;
    }
    return Finding{
        .message = fmt::format(
            "{} has NaNs or infinities that {} lacks. The first is at {}, with {:.7g} for {}. "
            "The rest are right.",
            parties_.expected, parties_.actual,
            describe_index(target_.values.shape(), first.first - expected_.begin()), *first.second,
            *first.first),
        .remedy =
            "Look for a clamp, a saturating conversion, or a mask with another value, that only "
            "one of them has."};
  }

  std::optional<Finding> as_constant() const {
    if (actual_range_.min() != actual_range_.max() || actual_.size() == 1) {
      return std::nullopt;
    }
    return Finding{
        .message = fmt::format("Every element of {} is {:.7g}.", parties_.actual, actual_[0]),
        .remedy =
            "The buffer seems never to have been filled. Check which one is bound, "
            "and wait for the run and the copy before reading it."};
  }

  std::optional<Finding> as_rounded() const {
    const auto matches = [&](const auto& round) {
      return actual_.size() >= kFewestForPattern &&
             std::equal(expected_.begin(), expected_.end(), actual_.begin(),
                        [&](float a, float b) { return round(a) == b; });
    };
    std::string_view type;
    if (matches([](float x) { return round_to(DType::Float16, x); })) {
      type = "float16";
    } else if (matches([](float x) { return round_to(DType::BFloat16, x); })) {
      type = "bfloat16";
    } else if (matches([](float x) { return std::trunc(x); }) ||
               matches([](float x) { return std::nearbyint(x); })) {
      type = "an integer type";
    } else {
      return std::nullopt;
    }
    return Finding{.cause = Cause::ElementType,
                   .message = fmt::format("{} is {} after it has passed through {}.",
                                          parties_.actual, parties_.expected, type),
                   .remedy = "Keep the values in their own type all the way."};
  }

  std::optional<Finding> as_clipped() const {
    const auto least = static_cast<float>(actual_range_.min());
    const auto most = static_cast<float>(actual_range_.max());
    const auto is_beyond = [&](float x) { return x < least || x > most; };
    if (std::count_if(expected_.begin(), expected_.end(), is_beyond) < 2 ||
        !is_result_of([&](float x) { return std::clamp(x, least, most); })) {
      return std::nullopt;
    }
    return Finding{
        .message = fmt::format("{} is clipped to the range {} to {}, where {} runs from {} to {}.",
                               parties_.actual, readable(least), readable(most), parties_.expected,
                               readable(expected_range_.min()), readable(expected_range_.max())),
        .remedy = "Look for a clamp, a ReLU or a saturating conversion that only one of them has."};
  }

  bool is_softmax_of(Values logits, Values shares) const {
    const auto length = static_cast<size_t>(frame_.sizes.back());
    std::vector<float> wanted(logits.size());
    for (size_t start = 0; start < logits.size(); start += length) {
      const Values row = logits.subspan(start, length);
      const float top = *std::max_element(row.begin(), row.end());
      const std::span<float> result = std::span(wanted).subspan(start, length);
      std::transform(row.begin(), row.end(), result.begin(),
                     [&](float x) { return std::exp(x - top); });
      const float sum = std::accumulate(result.begin(), result.end(), 0.0F);
      std::transform(result.begin(), result.end(), result.begin(),
                     [&](float x) { return x / sum; });
      if (db_between(result, shares.subspan(start, length)) < kCloseDb) {
        return false;
      }
    }
    return length > 1;
  }

  std::optional<Finding> as_activated() const {
    const auto sigmoid = [](float x) { return 1 / (1 + std::exp(-x)); };
    const auto is_sigmoid_of = [&](Values logits, Values shares) {
      return logits.size() > 2 &&
             std::equal(logits.begin(), logits.end(), shares.begin(),
                        [&](float x, float y) { return std::abs(sigmoid(x) - y) < 2e-3; });
    };
    for (const bool is_extra : {true, false}) {
      const Values logits = is_extra ? expected_ : actual_;
      const Values shares = is_extra ? actual_ : expected_;
      const bool is_sigmoid = is_sigmoid_of(logits, shares);
      if (db_ < kCloseDb / 2 && (is_sigmoid || is_softmax_of(logits, shares))) {
        return Finding{.message = fmt::format("{} is the {} of {}.",
                                              is_extra ? parties_.actual : parties_.expected,
                                              is_sigmoid ? "sigmoid" : "softmax",
                                              is_extra ? parties_.expected : parties_.actual),
                       .remedy =
                           "One has logits and the other probabilities. Check whether the "
                           "model ends in that function, and apply it just once."};
      }
    }
    return std::nullopt;
  }

  /// The mean error if each element had moved by `distance` places, over those that stay inside.
  double error_after_shift(int64_t distance, int64_t down, int64_t right) const {
    double sum = 0;
    size_t count = 0;
    for (const size_t from : some_) {
      const int64_t to = static_cast<int64_t>(from) + distance;
      const Index index = frame_.index_of(static_cast<int64_t>(from));
      const auto stays = [&](size_t axis, int64_t by) {
        return by == 0 || (index[axis] + by >= 0 && index[axis] + by < frame_.sizes[axis]);
      };
      if (to >= 0 && to < frame_.count && stays(frame_.rows, down) &&
          stays(frame_.columns, right)) {
        sum += std::abs(actual_[static_cast<size_t>(to)] - expected_[from]);
        count += expected_[from] != 0 ? 1 : 0;
      }
    }
    return 8 * count < some_.size() ? HUGE_VAL : sum / static_cast<double>(count);
  }

  std::optional<Finding> as_shifted() const {
    double least = error_after_shift(0, 0, 0) / 8;
    if (expected_.size() < kFewestForPattern || !std::isfinite(least)) {
      return std::nullopt;
    }
    std::string words;
    const auto consider = [&](int64_t distance, int64_t down, int64_t right) {
      if (const double error = error_after_shift(distance, down, right); error < least) {
        least = error / 2;
        words = down == 0 && right == 0
                    ? fmt::format("{} {}", counted(std::abs(distance), "element"),
                                  distance > 0 ? "towards the end" : "towards the start")
                    : describe_move(down, right);
      }
    };
    for (int64_t down = -kFarthestShift; down <= kFarthestShift && frame_.rows != kNoAxis; ++down) {
      for (int64_t right = -kFarthestShift; right <= kFarthestShift; ++right) {
        consider(down * frame_.strides[frame_.rows] + right * frame_.strides[frame_.columns], down,
                 right);
      }
    }
    for (int64_t distance = 1; distance <= std::min(kFarthestFlatShift, frame_.count / 2);
         ++distance) {
      consider(distance, 0, 0);
      consider(-distance, 0, 0);
    }
    if (words.empty()) {
      return std::nullopt;
    }
    return Finding{
        .message = fmt::format("{} is {} shifted {}.", parties_.actual, parties_.expected, words),
        .remedy = "Check the offset of the crop, the padding or the pointer."};
  }

  static std::string describe_move(int64_t down, int64_t right) {
    std::vector<std::string> parts;
    if (down != 0) {
      parts.push_back(counted(std::abs(down), "row") + (down > 0 ? " down" : " up"));
    }
    if (right != 0) {
      parts.push_back(counted(std::abs(right), "column") + (right > 0 ? " right" : " left"));
    }
    return listed(parts);
  }

  double correlation() const {
    Point mean;
    for (const size_t i : some_) {
      mean.expected += expected_[i] / static_cast<double>(some_.size());
      mean.actual += actual_[i] / static_cast<double>(some_.size());
    }
    double product = 0;
    Point squares;
    for (const size_t i : some_) {
      product += (expected_[i] - mean.expected) * (actual_[i] - mean.actual);
      squares.expected += std::pow(expected_[i] - mean.expected, 2);
      squares.actual += std::pow(actual_[i] - mean.actual, 2);
    }
    return product / std::sqrt(squares.expected * squares.actual);
  }

  bool has_same_values() const {
    if (expected_range_.min() != actual_range_.min() ||
        expected_range_.max() != actual_range_.max() ||
        expected_range_.nans() + actual_range_.nans() > 0) {
      return false;
    }
    // Compare sums of hashes, which do not depend on the order and need no sorting.
    const auto add = [](uint64_t sum, float x) {
      const uint64_t mixed = std::bit_cast<uint32_t>(x) * 0x9E3779B97F4A7C15U;
      return sum + (mixed ^ mixed >> 29U) * mixed;
    };
    return std::accumulate(expected_.begin(), expected_.end(), uint64_t{0}, add) ==
           std::accumulate(actual_.begin(), actual_.end(), uint64_t{0}, add);
  }

  Finding as_everywhere() const {
    if (has_same_values()) {
      return {.message = "The values are all there, but in an order that plumb does not know.",
              .remedy = "Check each reshape and transpose: a reshape never moves an element."};
    }
    const double like = correlation();
    if (db_ >= kSimilarDb && (like > kRelated || db_ >= kCloseDb / 2 || std::isnan(like))) {
      return {.message = fmt::format("The two are alike, with errors of {}% spread all over.",
                                     readable(100 * std::sqrt(noise_of(db_)))),
              .remedy =
                  "Rounding, or another decoder or resize filter, looks like this. If so much "
                  "error is acceptable, lower <<min-sqnr>>."};
    }
    return {
        .message = fmt::format(
            "No change of type, order, scale or padding makes the two agree. {} runs from {} to "
            "{}, and {} from {} to {}; they are {}.",
            parties_.expected, readable(expected_range_.min()), readable(expected_range_.max()),
            parties_.actual, readable(actual_range_.min()), readable(actual_range_.max()),
            std::abs(like) > kRelated ? fmt::format("correlated by {:.2f}", like)
                                      : "hardly correlated"),
        .remedy =
            "Check that both come from the same sample and the same tensor, cropped and "
            "resized alike. If they are outputs, compare the inputs first."};
  }

  const Target& target_;
  const Frame& frame_;
  const Parties& parties_;
  Values expected_;
  Values actual_;
  double db_;
  Range expected_range_;
  Range actual_range_;
  std::vector<size_t> some_;
};

}  // namespace

Finding describe_residue(const Target& target, const Tensor& actual, const Parties& parties) {
  return Residue(target, actual, parties).describe();
}

}  // namespace plumb::buffers
