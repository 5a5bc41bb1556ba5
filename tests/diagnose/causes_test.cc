// The causes' rules for integers, with experiments whose outcomes are known.

#include <gmock/gmock.h>

#include "diagnose/causes/cause_rule.h"

namespace plumb {
namespace {

using ::testing::HasSubstr;

constexpr double kHarmedDb = 5;
constexpr double kCuredDb = 40;

/// A tensor that was calibrated on values from 0 to 1 and on `outliers`, a sample each, and is
/// checked on values from 0 to `seen`.
Suspect tensor_with(const std::vector<float>& outliers, float seen) {
  Suspect suspect{.quantizer = {.tensor = "t"}, .db = kHarmedDb};
  std::vector<float> values(1000);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(i + 1) / static_cast<float>(values.size());
  }
  suspect.statistics.peaks.add(1, "quiet.npz");
  for (const float outlier : outliers) {
    values.push_back(outlier);
    suspect.statistics.peaks.add(outlier, "loud.npz");
  }
  suspect.statistics.range.add(values);
  suspect.statistics.histogram.add(values);
  suspect.params =
      activation_params({0, static_cast<float>(suspect.statistics.range.peak())}, 8, {});
  suspect.seen.add(std::vector{0.0F, seen});
  return suspect;
}

/// The reason, where only edits with that member cure the outputs.
template <typename Member>
Reason reason_if_cured_by(Member QuantizerEdit::*member, Suspect suspect) {
  suspect.experiment = [member](const QuantizerEdit& edit) {
    return edit.*member ? kCuredDb : kHarmedDb;
  };
  return find_reason(suspect);
}

TEST(Causes, NameTheSampleThatSetsTheScale) {
  const Reason reason = reason_if_cured_by(&QuantizerEdit::bits, tensor_with({500}, 500));
  EXPECT_EQ(reason.cause, Cause::Outliers);
  EXPECT_EQ(reason.origin, "loud.npz");
  EXPECT_THAT(reason.experiment, HasSubstr("40.0 dB"));
}

TEST(Causes, TellFewLargeValuesFromOneLoudSample) {
  const Reason reason = reason_if_cured_by(&QuantizerEdit::bits, tensor_with({500, 490}, 500));
  EXPECT_EQ(reason.cause, Cause::Outliers);
  EXPECT_EQ(reason.origin, "");
}

TEST(Causes, TellClippingFromARangeThatIsTooWide) {
  const Reason clipped = reason_if_cured_by(&QuantizerEdit::extent, tensor_with({}, 3));
  EXPECT_EQ(clipped.cause, Cause::Calibration);
  EXPECT_THAT(clipped.numbers, HasSubstr("it is clipped"));
  const Reason unused = reason_if_cured_by(&QuantizerEdit::extent, tensor_with({}, 0.01F));
  EXPECT_EQ(unused.cause, Cause::Calibration);
  EXPECT_THAT(unused.numbers, HasSubstr("few of its levels"));
}

TEST(Causes, NameBothSidesOfAMismatch) {
  Suspect suspect = tensor_with({}, 1);
  suspect.parts = {{"boxes", 1}, {"empty", 0}, {"scores", 0.002}};
  const Reason reason = reason_if_cured_by(&QuantizerEdit::bits, suspect);
  EXPECT_EQ(reason.cause, Cause::RangeMismatch);
  EXPECT_THAT(reason.numbers, HasSubstr("'boxes' reaches 1 and 'scores' only 0.002"));
}

TEST(Causes, BlameChannelsOnlyIfTheyDifferGrossly) {
  Suspect suspect{.quantizer = {.is_weights = true},
                  .db = kHarmedDb,
                  .params = weight_params(50, 8, {}),
                  .channel_peaks = {50, 0, 0.1F}};
  EXPECT_EQ(reason_if_cured_by(&QuantizerEdit::scales, suspect).cause, Cause::ChannelRange);
  suspect.channel_peaks = {50, 0, 20};
  EXPECT_EQ(reason_if_cured_by(&QuantizerEdit::scales, suspect).cause, Cause::PrecisionLoss);
}

TEST(Causes, AreNeverNamedFromTheNumbersAlone) {
  Suspect suspect = tensor_with({500}, 5000);
  suspect.parts = {{"boxes", 500}, {"scores", 1}};
  suspect.experiment = [](const QuantizerEdit&) { return kHarmedDb + kConfirmingGainDb - 0.1; };
  EXPECT_EQ(find_reason(suspect).cause, Cause::PrecisionLoss);
}

}  // namespace

}  // namespace plumb
