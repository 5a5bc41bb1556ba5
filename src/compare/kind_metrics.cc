#include "compare/kind_metrics.h"

#include <algorithm>
#include <cmath>

#include "compare/metrics.h"
#include "compare/rows.h"
#include "kernels/statistics.h"

namespace plumb {
namespace {

/// A vector with under this share of the median power, such as one of zeros, has no direction to
/// keep.
constexpr double kFaintVector = 0.01;

struct Power {
  double signal = 0;
  double noise = 0;
};

/// Without the row's mean, which changes neither the best class nor any probability. A difference
/// of 1 between logits always matters, so an offset up to that size still counts as signal:
/// otherwise a row of near ties would have none.
Power centred_power(Row wanted, Row found) {
  double count = 0;
  double sum = 0;
  double error_sum = 0;
  Power raw;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] > kNarrowMask && std::isfinite(wanted[i])) {
      const double error = double{found[i]} - wanted[i];
      count += 1;
      sum += wanted[i];
      error_sum += error;
      raw.signal += double{wanted[i]} * wanted[i];
      raw.noise += error * error;
    }
  }
  return count == 0 ? raw
                    : Power{std::max(raw.signal - sum * sum / count, std::min(raw.signal, count)),
                            std::max(raw.noise - error_sum * error_sum / count, 0.0)};
}

void measure_logits(const Tensor& expected, const Tensor& actual, const Meaning& meaning,
                    Metric& metric) {
  Power all;
  for_each_row(expected, actual, meaning.axis, [&](Row wanted, Row found) {
    const Power power = centred_power(wanted, found);
    all.signal += power.signal;
    all.noise += power.noise;
  });
  const double centred_db = ratio_db(all.signal, all.noise);
  // Logits that each go through a sigmoid need their mean, and only the user knows that these do
  // not.
  const double plain_db =
      meaning.basis == Meaning::Basis::Stated ? kExactDb : metric.sqnr_db.value();
  metric.sqnr_db = std::min(centred_db, plain_db);
  // The logits of a picture that shows no known class are flat, and leave little signal. It takes
  // half as many decibels to call them ruined.
  metric.ruin_db = std::min(2 * centred_db, plain_db);
}

/// Kullback-Leibler divergence, in nats.
double divergence(Row wanted, Row found, bool are_probabilities) {
  constexpr float kLeastProbability = 1e-9F;
  const double wanted_shift = are_probabilities ? 0 : log_sum_exp(wanted);
  const double found_shift = are_probabilities ? 0 : log_sum_exp(found);
  const auto log_of = [&](float x) {
    return are_probabilities ? std::log(std::max(x, kLeastProbability)) : x;
  };
  double sum = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double log_p = log_of(wanted[i]) - wanted_shift;
    if (const double p = std::exp(static_cast<float>(log_p)); p > 0) {
      sum += p * (log_p - (log_of(found[i]) - found_shift));
    }
  }
  return std::max(sum, 0.0);
}

double mean_divergence(const Tensor& expected, const Tensor& actual, const Meaning& meaning) {
  double sum = 0;
  double rows = 0;
  for_each_row(expected, actual, meaning.axis, [&](Row wanted, Row found) {
    sum += divergence(wanted, found, meaning.kind == OutputKind::Probabilities);
    rows += 1;
  });
  return sum / rows;
}

/// Of the rows that are not all zeros, of which there must be one.
double median_power(const Tensor& tensor, size_t axis) {
  std::vector<double> powers;
  for_each_row(tensor, tensor, axis, [&](Row row, Row /*same*/) {
    powers.push_back(summarize(row.data(), row.size()).sum_of_squares);
  });
  std::erase(powers, 0.0);
  const auto middle = powers.begin() + (std::ssize(powers) - 1) / 2;
  std::nth_element(powers.begin(), middle, powers.end());
  return *middle;
}

/// Each vector counts alike, so that a few long ones do not bury the rest. Unless the user has said
/// that they are embeddings, their lengths may matter too, and an error in those counts.
void measure_embeddings(const Tensor& expected, const Tensor& actual, const Meaning& meaning,
                        Metric& metric) {
  const double faint = kFaintVector * median_power(expected, meaning.axis);
  double rows = 0;
  double noise = 0;
  double least_cosine = 1;
  for_each_row(expected, actual, meaning.axis, [&](Row wanted, Row found) {
    const ErrorSums sums = compare(wanted.data(), found.data(), wanted.size());
    const double power = summarize(found.data(), found.size()).sum_of_squares;
    rows += 1;
    if (sums.signal <= faint) {
      noise += sums.noise / faint;
      return;
    }
    const double cosine =
        power > 0 ? (sums.signal + power - sums.noise) / (2 * std::sqrt(sums.signal * power)) : 0;
    least_cosine = std::min(least_cosine, cosine);
    noise += meaning.basis == Meaning::Basis::Stated ? 2 * (1 - cosine) : sums.noise / sums.signal;
  });
  metric.sqnr_db = ratio_db(rows, std::max(noise, 0.0));
  metric.distance = 1 - least_cosine;
}

double largest_error(Row wanted, Row found) {
  float largest = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    largest = std::max(largest, std::abs(found[i] - wanted[i]));
  }
  return largest;
}

}  // namespace

double log_sum_exp(std::span<const float> row) {
  const float top = row[position_of_largest(row)];
  double sum = 0;
  for (const float x : row) {
    sum += std::exp(x - top);
  }
  return top + std::log(sum);
}

void measure_as_scores(OutputKind kind, Metric& metric) {
  const double least_score = kind == OutputKind::Boxes ? 1 : 0.5;
  metric.signal = std::max(metric.signal, least_score * least_score);
  metric.sqnr_db = ratio_db(metric.signal, metric.noise);
}

void measure_by_kind(const Meaning& meaning, const Tensor& expected, const Tensor& actual,
                     bool with_distance, Metric& metric) {
  if (meaning.kind == OutputKind::Tensor || expected.size() == 0) {
    return;
  }
  const Tensor wanted = expected.converted(DType::Float32);
  const Tensor found = actual.converted(DType::Float32);
  if (meaning.is_bounded && !meaning.has_classes()) {
    measure_as_scores(meaning.kind, metric);
  }
  if (meaning.kind == OutputKind::Scores) {
    metric.distance = largest_error(wanted.values<float>(), found.values<float>());
  }
  if (meaning.axis >= wanted.rank()) {
    return;
  }
  if (meaning.kind == OutputKind::Embeddings && metric.signal > 0) {
    measure_embeddings(wanted, found, meaning, metric);
  }
  if (meaning.has_classes() && meaning.kind != OutputKind::Probabilities) {
    measure_logits(wanted, found, meaning, metric);
  }
  if (with_distance && meaning.has_classes() && meaning.kind != OutputKind::Segmentation) {
    metric.distance = mean_divergence(wanted, found, meaning);
  }
}

}  // namespace plumb
