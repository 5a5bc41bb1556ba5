// A condensed verdict, against one that keeps every sample.

#include "compare/condense.h"

#include <gtest/gtest.h>

#include <random>

namespace plumb {
namespace {

constexpr size_t kSamples = 10 * Condenser::kBatch + 77;

struct Trouble {
  double mean_db = 0;
  double flawed = 0;   // the share of samples
  double garbage = 0;  // the same
  double changed = 0;  // the same, of answers
};

class Pair {
 public:
  Pair(const Tolerance& tolerance, const Trouble& trouble) : trouble_(trouble) {
    whole.tolerance = tolerance;
    whole.measurements = {{.probe = {.tensor = "a", .output = "a"},
                           .meaning = {.kind = OutputKind::Logits},
                           .tolerance = tolerance},
                          {.probe = {.tensor = "b", .output = "b"}, .tolerance = tolerance}};
    whole.agreements = {{AnswerUnit::Class, {"a"}, true, tolerance}};
    condensed = whole;
    Condenser condenser;
    for (size_t sample = 0; sample < kSamples; ++sample) {
      condenser.make_room_in(condensed);
      add(sample);
    }
  }

  Verdict whole;
  Verdict condensed;

 private:
  bool happens(double share) { return std::bernoulli_distribution(share)(random_); }

  Metric draw(size_t sample) {
    const double db = std::normal_distribution(trouble_.mean_db, 1.0)(random_);
    if (happens(trouble_.flawed)) {
      return {.sample = sample, .sqnr_db = kBrokenDb, .flaw = Flaw::NaN};
    }
    return {.sample = sample,
            .sqnr_db = happens(trouble_.garbage) ? db / 10 : db,
            .has_unchecked = happens(0.001),
            .count = 100,
            .distance = noise_of(db)};
  }

  void add(size_t sample) {
    const std::array metrics = {draw(sample), draw(sample)};
    Answers answers{.sample = sample};
    answers.add(happens(trouble_.changed), happens(0.2));
    answers.by_class[static_cast<int64_t>(sample % 5)] = {1, answers.changed};
    for (Verdict* verdict : {&whole, &condensed}) {
      verdict->measurements[0].metrics.push_back(metrics[0]);
      verdict->measurements[1].metrics.push_back(metrics[1]);
      verdict->agreements[0].samples.push_back(answers);
      verdict->origins[sample] = std::to_string(sample) + (sample == 3000 ? ".npy" : ".jpg");
    }
  }

  Trouble trouble_;
  std::mt19937 random_{1};
};

void expect_same(const Measurement& whole, const Measurement& condensed) {
  const double mark_db = whole.tolerance.pass_mark_db;
  EXPECT_EQ(condensed.count_all(), kSamples);
  EXPECT_EQ(condensed.count_below(mark_db), whole.count_below(mark_db));
  EXPECT_EQ(condensed.count_where(&Metric::has_unchecked),
            whole.count_where(&Metric::has_unchecked));
  EXPECT_EQ(weight_of(condensed.ruined()), whole.ruined().size());
  EXPECT_EQ(weight_of(condensed.uncalibrated()), whole.uncalibrated().size());
  EXPECT_NEAR(*condensed.distance() / *whole.distance(), 1, 1e-9);
  if (whole.tolerance.is_median) {
    EXPECT_NEAR(*condensed.median()->sqnr_db, *whole.median()->sqnr_db - 0.005, 0.005);
  }
  if (!whole.tolerance.is_median || !whole.ruined().empty()) {
    EXPECT_EQ(condensed.worst()->sample, whole.worst()->sample);
  }
  EXPECT_LT(condensed.metrics.size(), 2 * Condenser::kBatch);
}

void expect_same(const Verdict& whole, const Verdict& condensed) {
  EXPECT_EQ(condensed.passes(), whole.passes());
  EXPECT_EQ(condensed.samples(), whole.samples());
  EXPECT_EQ(condensed.count_ruined(), whole.count_ruined());
  EXPECT_EQ(condensed.sample_noun(), "sample");
  EXPECT_TRUE(condensed.origins.contains(condensed.score().sample));
  for (size_t i = 0; i < whole.measurements.size(); ++i) {
    expect_same(whole.measurements[i], condensed.measurements[i]);
    EXPECT_EQ(condensed.is_excused(condensed.measurements[i]),
              whole.is_excused(whole.measurements[i]));
  }
  const Agreement& answers = condensed.agreements.front();
  EXPECT_EQ(describe(answers, "sample"), describe(whole.agreements.front(), "sample"));
  EXPECT_EQ(answers.total().changed, whole.agreements.front().total().changed);
  EXPECT_EQ(answers.worst_sample(), whole.agreements.front().worst_sample());
  EXPECT_LT(answers.samples.size(), 100);
  EXPECT_LT(condensed.origins.size(), kSamples / 3);
}

TEST(Condensing, ChangesNoOutcomeAndNoCount) {
  for (const Tolerance& tolerance :
       {Tolerance::of(DType::Float16), Tolerance::of(DType::Int8, {}, /*holds_out=*/true)}) {
    const double mark_db = tolerance.pass_mark_db;
    for (const Trouble& trouble :
         {Trouble{mark_db + 10}, Trouble{mark_db, 0, 0, 0.1}, Trouble{mark_db + 10, 0.3, 0, 0.3},
          Trouble{mark_db + 10, 0, 0.05, 0.01}, Trouble{mark_db + 10, 0, 0.001, 0.001}}) {
      SCOPED_TRACE(testing::Message() << trouble.mean_db << " dB, " << trouble.changed);
      const Pair pair(tolerance, trouble);
      expect_same(pair.whole, pair.condensed);
    }
  }
}

}  // namespace
}  // namespace plumb
