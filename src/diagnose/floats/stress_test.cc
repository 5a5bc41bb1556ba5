#include "diagnose/floats/stress_test.h"

#include <algorithm>
#include <set>

#include "precision/arithmetic.h"

namespace plumb {
namespace {

/// Of the user's samples, this many are run in float32 for each edit.
constexpr size_t kSamplesForAnEdit = 8;

/// A derived sample may lose this much to a repair, or more if it stays `kSafeMarginDb` above the
/// pass mark.
constexpr double kHarmlessLossDb = 10;
constexpr double kSafeMarginDb = 20;

}  // namespace

StressTest::StressTest(Comparator& comparator, SampleIds samples)
    : comparator_(comparator), samples_(std::move(samples)) {
  Workspace& workspace = comparator.workspace();
  // The floats of an added step are a cache, which is never quieter or louder by itself.
  SampleIds given = samples_;
  const Samples& all = workspace.samples();
  std::erase_if(given, [&](size_t id) { return id >= all.size() - all.added(); });
  for (DerivedSample& derived : derive_samples(all, given)) {
    const auto is_finite = [&] {
      return workspace.is_finite_on(comparator.reference(), derived.sample);
    };
    if (unless_invalid(is_finite).value_or(false)) {
      derived_[workspace.add_derived(std::move(derived.sample))] = derived.kind;
    }
  }
  samples_.resize(std::min(samples_.size(), kSamplesForAnEdit));
}

bool StressTest::keeps_function(const Graph& widened, const SampleIds& telling) const {
  std::set<size_t> samples(samples_.begin(), samples_.end());
  samples.insert(telling.begin(), telling.end());
  for (const auto& [id, kind] : derived_) {
    // With everything masked, float32's own result comes from rounding the scores away, so no
    // smaller mask could give it. Those samples judge only the narrow model.
    if (kind == DerivedSample::Kind::Masked) {
      samples.erase(id);
    } else {
      samples.insert(id);
    }
  }
  const double mark_db = comparator_.tolerance().pass_mark_db;
  // The derived samples are the likeliest to fail, so they go first.
  return unless_invalid([&] {
           return comparator_.try_variant(widened, {samples.rbegin(), samples.rend()}, mark_db).db;
         }) >= mark_db;
}

bool StressTest::does_no_harm(const Graph& before, const Graph& after) const {
  return holds_up(before, after) && (arithmetic_of(before) == DType::Float32 ||
                                     holds_up(with_arithmetic(before, DType::Float32),
                                              with_arithmetic(after, DType::Float32)));
}

bool StressTest::holds_up(const Graph& before, const Graph& after) const {
  const double mark_db = comparator_.tolerance().pass_mark_db;
  return std::all_of(derived_.begin(), derived_.end(), [&](const auto& entry) {
    const double old_db = score(before, entry.first).value_or(kBrokenDb);
    return old_db < mark_db ||
           score(after, entry.first).value_or(kBrokenDb) >=
               std::clamp(old_db - kHarmlessLossDb, mark_db, mark_db + kSafeMarginDb);
  });
}

SampleIds StressTest::degenerate_samples() const {
  SampleIds ids;
  for (const auto& [id, kind] : derived_) {
    if (kind == DerivedSample::Kind::Zero || kind == DerivedSample::Kind::Masked) {
      ids.push_back(id);
    }
  }
  return ids;
}

std::optional<double> StressTest::score(const Graph& typed, size_t sample) const {
  return unless_invalid([&] { return comparator_.try_variant(typed, {sample}).db; });
}

std::vector<StressResult> StressTest::results(std::span<const Graph> graphs) const {
  std::vector<StressResult> results;
  for (const auto& entry : derived_) {
    double db = kExactDb;
    for (const Graph& typed : graphs) {
      db = std::min(db, score(typed, entry.first).value_or(kBrokenDb));
    }
    // With everything masked, nobody reads the outputs, and only a NaN would spread.
    const bool passes = entry.second == DerivedSample::Kind::Masked
                            ? db > kBrokenDb
                            : db >= comparator_.tolerance().pass_mark_db;
    results.push_back({comparator_.workspace().load(entry.first).origin, db, passes});
  }
  return results;
}

}  // namespace plumb
