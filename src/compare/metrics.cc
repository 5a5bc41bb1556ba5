#include "compare/metrics.h"

#include <cmath>
#include <numeric>
#include <set>

#include <fmt/core.h>
#include "compare/answer_counts.h"
#include "measure/figures.h"

namespace plumb {
namespace {

Metric flawed(Flaw flaw) {
  return {.sqnr_db = kBrokenDb, .flaw = flaw};
}

std::multiset<std::vector<int64_t>> rows_of(const Tensor& tensor) {
  const std::vector<int64_t> values = tensor.to_int64s();
  const int64_t width = tensor.rank() < 2 ? 1 : std::max<int64_t>(tensor.shape().back(), 1);
  std::multiset<std::vector<int64_t>> rows;
  for (auto row = values.begin(); row != values.end(); row += width) {
    rows.emplace(row, row + width);
  }
  return rows;
}

constexpr int64_t kNarrowestBoxRow = 4;
constexpr int64_t kWidestBoxRow = 7;
constexpr int64_t kMostMatchedBoxes = 2000;
/// Two rows of boxes match if each column differs by at most this share of its largest magnitude.
constexpr double kBoxTolerance = 0.05;

/// A share of each column's largest magnitude; none for a column of whole numbers, such as classes.
std::vector<double> column_tolerances(const std::vector<double>& values, size_t width) {
  std::vector<double> tolerances(width);
  std::vector<bool> has_fractions(width);
  for (size_t i = 0; i < values.size(); ++i) {
    tolerances[i % width] = std::max(tolerances[i % width], kBoxTolerance * std::abs(values[i]));
    has_fractions[i % width] = has_fractions[i % width] || values[i] != std::floor(values[i]);
  }
  for (size_t column = 0; column < width; ++column) {
    tolerances[column] = has_fractions[column] ? tolerances[column] : 0;
  }
  return tolerances;
}

double share(size_t part, size_t whole) {
  return whole == 0 ? 1 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Metric compare_values(const Tensor& expected, const Tensor& actual, bool trusts_reference) {
  if (expected.shape() != actual.shape()) {
    Metric metric = flawed(Flaw::OtherShape);
    metric.shapes =
        fmt::format("{} in place of {}", to_string(actual.shape()), to_string(expected.shape()));
    return metric;
  }
  const Range range = range_of(expected);
  const int64_t expected_nans = range.nans();
  if (expected_nans > 0 && (!trusts_reference || expected_nans == expected.size())) {
    return flawed(Flaw::ReferenceNaN);
  }
  Discrepancy discrepancy;
  discrepancy.add(expected.converted(DType::Float32).values<float>(),
                  actual.converted(DType::Float32).values<float>());
  const bool lost_infinity = expected_nans == 0 && discrepancy.changed_non_finite() > 0;
  if (discrepancy.sqnr_db() == kBrokenDb || lost_infinity) {
    return flawed(range_of(actual).nans() > expected_nans ? Flaw::NaN : Flaw::Infinity);
  }
  return {.sqnr_db = discrepancy.sqnr_db(),
          .has_unchecked = expected_nans > 0,
          .count = static_cast<size_t>(expected.size()),
          .signal = discrepancy.signal(),
          .noise = discrepancy.noise()};
}

Tensor unflattened(const Tensor& actual, const Tensor& expected) {
  const bool is_flat = actual.rank() == 1 && actual.size() == expected.size();
  return is_flat ? actual.reshaped(expected.shape()) : actual;
}

void leave_out_masked(Tensor& expected, Tensor& actual, bool selection_agrees) {
  if (expected.shape() != actual.shape() || expected.dtype() != DType::Float32 ||
      range_of(expected).min() > kNarrowMask) {
    return;
  }
  expected = expected.clone();
  actual = actual.converted(DType::Float32).clone();
  const std::span<float> wanted = expected.mutable_values<float>();
  const std::span<float> found = actual.mutable_values<float>();
  const auto is_masked = [&](size_t i) {
    return found[i] <= kNarrowMask &&
           (wanted[i] <= kWideMask || (selection_agrees && std::isinf(found[i])));
  };
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (is_masked(i)) {
      wanted[i] = 0;
      found[i] = 0;
    }
  }
}

std::vector<Metric> compare_parts(const Tensor& expected, const Tensor& actual,
                                  const Tensor& labels, size_t part_count) {
  const Tensor widened = actual.converted(DType::Float32);
  const std::span<const float> label = labels.values<float>();
  std::vector<std::optional<Discrepancy>> parts(part_count);
  std::vector<Metric> metrics(part_count);
  for (size_t begin = 0, end = 0; begin < label.size(); begin = end) {
    do {
      ++end;
    } while (end < label.size() && label[end] == label[begin]);
    if (label[begin] >= 1 && label[begin] <= static_cast<float>(part_count)) {
      const size_t index = static_cast<size_t>(label[begin]) - 1;
      const std::span<const float> wanted = expected.values<float>().subspan(begin, end - begin);
      metrics[index].count += wanted.size();
      std::optional<Discrepancy>& part = parts[index];
      (part ? *part : part.emplace())
          .add(wanted, widened.values<float>().subspan(begin, end - begin));
    }
  }
  for (size_t i = 0; i < part_count; ++i) {
    // A NaN or infinity is reported once, for the whole.
    if (parts[i] && parts[i]->sqnr_db() != kBrokenDb) {
      metrics[i].sqnr_db = parts[i]->sqnr_db();
      metrics[i].signal = parts[i]->signal();
      metrics[i].noise = parts[i]->noise();
    }
  }
  return metrics;
}

Metric compare_indices(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() == actual.shape()) {
    return {.agreement = count_equal(expected, actual).agreement()};
  }
  size_t same = 0;
  const auto wanted = rows_of(expected);
  auto found = rows_of(actual);
  const size_t most = std::max(wanted.size(), found.size());
  for (const std::vector<int64_t>& row : wanted) {
    same += found.extract(row).empty() ? 0 : 1;
  }
  return {.agreement = share(same, most)};
}

bool is_box_list(const Tensor& tensor) {
  return tensor.rank() >= 2 && tensor.shape().back() >= kNarrowestBoxRow &&
         tensor.shape().back() <= kWidestBoxRow &&
         tensor.size() <= kMostMatchedBoxes * tensor.shape().back();
}

std::optional<double> match_boxes(const Tensor& expected, const Tensor& actual) {
  if (!is_box_list(expected) || !is_box_list(actual) ||
      expected.shape().back() != actual.shape().back()) {
    return std::nullopt;
  }
  const auto width = static_cast<size_t>(expected.shape().back());
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> found = actual.to_doubles();
  const std::vector<double> tolerances = column_tolerances(wanted, width);
  const auto are_twins = [&](size_t a, size_t b) {
    for (size_t column = 0; column < width; ++column) {
      if (!(std::abs(wanted[a * width + column] - found[b * width + column]) <=
            tolerances[column])) {
        return false;
      }
    }
    return true;
  };
  std::vector<size_t> free(found.size() / width);
  std::iota(free.begin(), free.end(), 0);
  size_t matched = 0;
  for (size_t row = 0; row < wanted.size() / width; ++row) {
    const auto twin =
        std::find_if(free.begin(), free.end(), [&](size_t other) { return are_twins(row, other); });
    if (twin != free.end()) {
      free.erase(twin);
      ++matched;
    }
  }
  return share(matched, std::max(wanted.size(), found.size()) / width);
}

Metric compare_finiteness(const Tensor& expected, const Tensor& actual) {
  const Range wanted = range_of(expected);
  const Range found = range_of(actual);
  if (found.nans() > 0 && wanted.nans() == 0) {
    return flawed(Flaw::NaN);
  }
  return found.infinities() > 0 && wanted.infinities() == 0 ? flawed(Flaw::Infinity) : Metric{};
}

}  // namespace plumb
