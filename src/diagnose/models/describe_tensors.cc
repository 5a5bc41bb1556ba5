#include "diagnose/models/describe_tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "align/axis_map.h"
#include "graph/spelling.h"
#include "measure/discrepancy.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/text.h"

namespace plumb {
namespace {

bool have_same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) {
    return false;
  }
  Discrepancy discrepancy;
  discrepancy.add(a.converted(DType::Float32).values<float>(),
                  b.converted(DType::Float32).values<float>());
  constexpr double kHalfRoundingDb = 60;
  return discrepancy.sqnr_db() > kHalfRoundingDb;
}

Tensor reversed_along(const Tensor& x, const Shape& axes) {
  const auto all = [&](int64_t value) { return Tensor::vector(Shape(axes.size(), value)); };
  return evaluate(make_op({"Slice"}), {x, all(-1), all(-INT64_MAX), Tensor::vector(axes), all(-1)})
      .front();
}

/// Empty unless the one is the other transposed or reversed.
std::string describe_rearrangement(const Tensor& expected, const Tensor& actual) {
  for (const AxisMap& map : axis_maps(expected.shape(), actual.shape())) {
    if (!map.order.empty() && have_same_values(map.apply(expected), actual)) {
      return fmt::format("They are the reference's transposed, with its axes in the order {}.",
                         spell(map.order));
    }
  }
  const auto rank = static_cast<int64_t>(expected.rank());
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (have_same_values(reversed_along(expected, {axis}), actual)) {
      const bool is_colour = axis == 1 && expected.shape()[1] == 3;
      return fmt::format("They are the reference's in reverse order along axis {}{}.", axis,
                         is_colour ? ", as for BGR in place of RGB" : "");
    }
    if (const Shape axes = {axis, axis + 1};
        axis + 1 < rank && have_same_values(reversed_along(expected, axes), actual)) {
      return fmt::format("They are the reference's in reverse order along axes {}.", spell(axes));
    }
  }
  return "";
}

}  // namespace

std::string account_of(const Tensor& expected, const Tensor& actual,
                       const buffers::Parties& parties) {
  constexpr double kSameValuesDb = 50;
  std::vector<std::string> notes;
  std::vector<std::string> sentences;
  for (const Finding& finding :
       diff_tensor(expected, {.tensor = actual}, kSameValuesDb, notes, parties).findings) {
    if (finding.cause != Cause::Unexplained) {
      sentences.push_back(finding.message.substr(0, finding.message.find('\n')));
    }
  }
  return join(sentences, " ");
}

std::string describe_weights(const Tensor& expected, const Tensor& actual) {
  std::string account = describe_rearrangement(expected, actual);
  if (account.empty()) {
    account = account_of(expected, actual, {"the reference's constant", "this constant"});
  }
  if (!account.empty()) {
    return account;
  }
  std::vector<double> wanted = expected.to_doubles();
  std::vector<double> found = actual.to_doubles();
  int64_t changed = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    changed += std::abs(wanted[i] - found[i]) > 1e-3 * std::abs(wanted[i]) ? 1 : 0;
  }
  for (std::vector<double>* values : {&wanted, &found}) {
    std::sort(values->begin(), values->end(),
              [](double a, double b) { return !std::isnan(a) && !(a >= b); });
  }
  return have_same_values(Tensor::vector(wanted), Tensor::vector(found))
             ? "They are the reference's values in another order, as when channels are shuffled."
             : fmt::format("{} of their {} values differ.", with_commas(changed),
                           with_commas(actual.size()));
}

}  // namespace plumb
