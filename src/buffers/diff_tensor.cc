#include "buffers/diff_tensor.h"

#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <numeric>

#include "buffers/regions.h"
#include "buffers/residue.h"
#include "measure/figures.h"
#include "support/text.h"

namespace plumb {
namespace {

using buffers::Explanation;
using buffers::Parties;
using buffers::Target;

constexpr double kGlaringShare = 0.05;  // of the peak

std::string form_of(const Tensor& tensor) {
  return fmt::format("{} {}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

Discrepancy discrepancy_of(const Target& target, const Tensor& actual) {
  Discrepancy discrepancy;
  discrepancy.add(target.values.values<float>(), actual.values<float>());
  return discrepancy;
}

bool reaches(const Target& target, const Tensor& actual, double mark_db) {
  const Discrepancy discrepancy = discrepancy_of(target, actual);
  return discrepancy.changed_non_finite() == 0 &&
         discrepancy.sqnr_db() >= (is_float(target.dtype) ? mark_db : kExactDb);
}

/// The buffer's first elements, read as is, in float32. Empty if there are too few.
Tensor as_found(const Target& target, const buffers::Elements& face) {
  if (face.count() < target.frame.count) {
    return {};
  }
  const DType dtype = face.dtype == DType::Bool ? DType::UInt8 : face.dtype;
  return Tensor::borrow(dtype, target.values.shape(), face.buffer.data(), face.buffer.owner())
      .converted(DType::Float32);
}

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return a.byte_size() == b.byte_size() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

/// A passing SQNR over the whole tensor can hide a few elements that are far off.
void note_glaring(const Target& target, const Tensor& found, std::vector<std::string>& notes) {
  const std::span<const float> expected = target.values.values<float>();
  const std::span<const float> actual = found.values<float>();
  const double limit = kGlaringShare * range_of(target.values).peak();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) > limit) {
      notes.push_back(fmt::format("it passes as a whole, but element {} is {:.7g} for {:.7g}",
                                  buffers::describe_index(found.shape(), static_cast<int64_t>(i)),
                                  actual[i], expected[i]));
      return;
    }
  }
}

/// A restored tensor in which errors due only to rounding or saturation have been removed.
struct Forgiven {
  Tensor values;
  Discrepancy discrepancy;  ///< Before that removal, over the elements that the buffer holds.
  int64_t saturated = 0;
};

Forgiven forgive(const Target& target, const Explanation& explanation, const Tensor& restored) {
  const buffers::Frame& frame = target.frame;
  const buffers::Slack& slack = explanation.scaling.slack;
  const std::span<const float> expected = target.values.values<float>();
  Forgiven forgiven{.values = restored.clone()};
  const std::span<float> values = forgiven.values.mutable_values<float>();
  if (buffers::missing_count(target, explanation) > 0) {
    std::transform(values.begin(), values.end(), expected.begin(), values.begin(),
                   [](float value, float right) { return std::isnan(value) ? right : value; });
  }
  forgiven.discrepancy.add(expected, values);
  const size_t planes = explanation.scaling.lines.size();
  const auto run = static_cast<size_t>(planes > 1 ? frame.strides[frame.channel] : frame.count);
  const bool is_whole = is_integer(explanation.elements.dtype);
  for (size_t start = 0; start < values.size(); start += run) {
    const buffers::Line& line = explanation.scaling.line(start / run % planes);
    for (size_t i = start; i < start + run; ++i) {
      if (values[i] == expected[i]) {
        continue;
      }
      const double stored = line.apply(values[i]);
      const buffers::Point point{expected[i], is_whole ? std::nearbyint(stored) : stored};
      forgiven.saturated += slack.saturates(point, line) ? 1 : 0;
      values[i] = slack.allows(point, line) ? expected[i] : values[i];
    }
  }
  return forgiven;
}

Finding describe_shortfall(const Target& target, const Explanation& explanation,
                           const Parties& parties) {
  return {.message = fmt::format("{} is cut short: it has the first {} of {}.", parties.actual,
                                 with_commas(explanation.elements.count()),
                                 counted(target.frame.count, "element")),
          .remedy =
              "Check the length of the copy or the write, which counts bytes and not "
              "elements, and that the file was closed."};
}

Finding describe_other_size(const TensorDiff& diff, const Target& target, const Parties& parties) {
  const int64_t bytes = target.frame.count * static_cast<int64_t>(size_of(target.dtype));
  return {.message = fmt::format("{} is {}, where {} is {} ({}), and no change of type, order, "
                                 "scale or padding makes the two agree.",
                                 parties.actual, diff.actual_form, parties.expected,
                                 diff.expected_form, counted(bytes, "byte")),
          .remedy = "Check that both are the same tensor, at the same size."};
}

/// For integer tensors of the same type and size that differ, but are equal in float32.
Finding describe_large_integers(const Tensor& expected, const Tensor& actual) {
  const std::vector<int64_t> wanted = expected.to_int64s();
  const std::vector<int64_t> found =
      Tensor::borrow(expected.dtype(), expected.shape(), actual.data()).to_int64s();
  const auto spelled = [&](int64_t value) {
    return expected.dtype() == DType::UInt64 ? std::to_string(static_cast<uint64_t>(value))
                                             : std::to_string(value);
  };
  const auto first = std::mismatch(wanted.begin(), wanted.end(), found.begin());
  const int64_t count = std::inner_product(wanted.begin(), wanted.end(), found.begin(), int64_t{0},
                                           std::plus(), std::not_equal_to());
  return {
      .message = fmt::format(
          "{} of {} differ{}, by less than float32 can show. The first is {}, with {} for {}.",
          with_commas(count), counted(expected.size(), "element"), count == 1 ? "s" : "",
          buffers::describe_index(expected.shape(), first.first - wanted.begin()),
          spelled(*first.second), spelled(*first.first)),
      .remedy = "Look at what computes those elements, and for a conversion to float on the way."};
}

void apply(const Target& target, const Explanation& explanation, double mark_db,
           const Parties& parties, TensorDiff& diff) {
  diff.restored = buffers::restore(target, explanation);
  const Forgiven forgiven = forgive(target, explanation, diff.restored);
  diff.restored_db = forgiven.discrepancy.sqnr_db();
  if (forgiven.saturated > 0 && !diff.findings.empty()) {
    diff.findings.back().message +=
        fmt::format(" {} did not fit in {}, and saturated.", counted(forgiven.saturated, "value"),
                    name_of(explanation.elements.dtype));
  }
  if (!reaches(target, forgiven.values, mark_db)) {
    const Parties mended{parties.expected, diff.findings.empty() ? parties.actual : "the result"};
    Finding rest = buffers::describe_residue(target, diff.restored, mended);
    if (std::isinf(discrepancy_of(target, diff.restored).sqnr_db()) ||
        buffers::locate_differences(target, forgiven.values.values<float>())) {
      rest = buffers::describe_residue(target, forgiven.values, mended);
    }
    if (!diff.findings.empty()) {
      rest.message = "With that undone, a difference remains. " + capitalized(rest.message);
    }
    diff.findings.push_back(std::move(rest));
  }
  if (buffers::missing_count(target, explanation) > 0 &&
      !buffers::is_sized_for_other_type(target, explanation.elements)) {
    diff.findings.push_back(describe_shortfall(target, explanation, parties));
  }
}

}  // namespace

TensorDiff diff_tensor(const Tensor& expected, const DumpedTensor& actual, double pass_mark_db,
                       std::vector<std::string>& notes, const Parties& parties) {
  const Target target(expected);
  const buffers::Elements face = buffers::at_face_value(actual, expected.dtype());
  const bool is_bare = actual.typing == Typing::Bare;
  TensorDiff diff{
      .expected_form = form_of(expected),
      .actual_form = is_bare ? counted(face.byte_count(), "byte") : form_of(actual.tensor),
      .expected = target.values,
      .found = as_found(target, face)};
  const bool has_size = face.byte_count() == expected.size() * face.width();
  if (diff.found) {
    diff.sqnr_db = discrepancy_of(target, diff.found).sqnr_db();
  }
  const bool has_form = has_size && face.dtype == expected.dtype();
  if (has_form && (has_same_bytes(expected, actual.tensor) ||
                   (is_float(face.dtype) && reaches(target, diff.found, pass_mark_db)))) {
    note_glaring(target, diff.found, notes);
    if (!is_bare && actual.tensor.shape() != expected.shape()) {
      notes.push_back(fmt::format("the shapes are {} and {}, with the elements in the same order",
                                  to_string(expected.shape()), to_string(actual.tensor.shape())));
    }
    return diff;
  }
  // The search below works in float32, where large integers that differ can be equal.
  if (has_form && is_integer(face.dtype) && has_same_bytes(target.values, diff.found)) {
    diff.findings = {describe_large_integers(expected, actual.tensor)};
    return diff;
  }

  if (const std::optional<Explanation> explanation = buffers::find_explanation(target, actual)) {
    diff.findings = buffers::describe_conversions(target, *explanation, parties);
    if (!diff.findings.empty() || !has_size) {
      apply(target, *explanation, pass_mark_db, parties, diff);
    }
  }
  if (diff.findings.empty()) {
    diff.findings = {has_size && expected.size() > 0
                         ? buffers::describe_residue(target, diff.found, parties)
                         : describe_other_size(diff, target, parties)};
  }
  for (Finding& finding : diff.findings) {
    finding.message = capitalized(std::move(finding.message));
  }
  return diff;
}

}  // namespace plumb
