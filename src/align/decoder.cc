#include "align/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "align/interpreter.h"
#include "buffers/conversions.h"
#include "buffers/line_fit.h"

namespace plumb {
namespace {

using buffers::Arrangement;
using buffers::Elements;
using buffers::Line;
using buffers::Point;

constexpr double kLeastConcordance = 0.5;
constexpr double kScaleShowsDb = 10;
constexpr double kScaleShowsShare = 0.4;
constexpr size_t kLeastUnclipped = 3;  // one point in so many

constexpr std::array<DType, 10> kBareTypes = {
    DType::UInt8,    DType::Int8,    DType::UInt16, DType::Int16,   DType::Float16,
    DType::BFloat16, DType::Float32, DType::Int32,  DType::Float64, DType::Int64};

double db_of(const std::vector<Point>& points, const Line& line) {
  double mean = 0;
  for (const Point& point : points) {
    mean += point.expected / static_cast<double>(points.size());
  }
  double signal = 0;
  double noise = 0;
  for (const Point& point : points) {
    const double error = line.undo(point.actual) - point.expected;
    signal += (point.expected - mean) * (point.expected - mean);
    noise += std::isfinite(error) ? error * error : point.expected * point.expected;
  }
  return noise == 0 ? kCertainDb
                    : std::clamp(10 * std::log10(signal / noise), -kCertainDb, kCertainDb);
}

/// Whether the scale is beyond doubt, as it is where only a part of the tensor is wrong.
bool shows_scale(const std::vector<Point>& points, const Line& line) {
  double telling = 0;
  double close = 0;
  for (const Point& point : points) {
    const double wanted = point.expected * line.gain;
    if (std::abs(wanted) > 2) {
      ++telling;
      close += std::abs(point.actual - line.offset - wanted) <= 1 + 0.05 * std::abs(wanted) ? 1 : 0;
    }
  }
  return db_of(points, line) >= kScaleShowsDb ||
         (telling >= 16 && close >= kScaleShowsShare * telling);
}

Line same_magnitude(const std::vector<Point>& points) {
  Point squares;
  for (const Point& point : points) {
    squares.expected += point.expected * point.expected;
    squares.actual += point.actual * point.actual;
  }
  const double gain = std::sqrt(squares.actual / squares.expected);
  return {.gain = std::isnormal(gain) ? gain : 1};
}

/// Values at the ends of the range may have been clipped, and say nothing about the scale.
std::optional<Line> fit_scale(const std::vector<Point>& points) {
  buffers::Slack slack{.step = 1, .least = HUGE_VAL, .most = -HUGE_VAL};
  for (const Point& point : points) {
    slack.least = std::min(slack.least, point.actual);
    slack.most = std::max(slack.most, point.actual);
  }
  std::optional<Line> best;
  double best_db = 0;
  for (const buffers::LineForm form : {buffers::LineForm::Gain, buffers::LineForm::Both}) {
    for (const bool is_robust : {true, false}) {
      const std::optional<Line> line = buffers::fit_line(points, form, slack, is_robust);
      if (!line || line->gain <= 0) {
        continue;
      }
      std::vector<Point> unclipped = points;
      std::erase_if(unclipped, [&](const Point& point) { return slack.saturates(point, *line); });
      if (kLeastUnclipped * unclipped.size() < points.size() || !shows_scale(unclipped, *line)) {
        continue;
      }
      if (const double db = db_of(unclipped, *line); !best || db > best_db + kClearlyBetterDb) {
        best = line;
        best_db = db;
      }
      break;
    }
  }
  return best;
}

Shape stored_shape(const buffers::Frame& frame, const Arrangement& arrangement) {
  Shape shape;
  for (size_t level = 0; level < frame.rank(); ++level) {
    shape.push_back(arrangement.extent(frame, arrangement.order[level]));
  }
  shape.push_back(arrangement.block);
  return squeezed(shape);
}

}  // namespace

std::optional<Shape> dumped_shape(const DumpedTensor& dumped) {
  if (dumped.typing != Typing::Bare) {
    return dumped.tensor.shape();
  }
  return dumped.claimed_shape.empty() ? std::nullopt : std::optional(dumped.claimed_shape);
}

bool has_room_for(const DumpedTensor& dumped, int64_t count) {
  if (const std::optional<Shape> shape = dumped_shape(dumped)) {
    return element_count(*shape) == count;
  }
  const int64_t bytes = dumped.tensor.size();
  return bytes == count || bytes == 2 * count || bytes == 4 * count || bytes == 8 * count;
}

Decoder::Decoder(const Tensor& values)
    : target_(values), landmarks_(target_.frame, target_.values.values<float>()) {}

std::vector<Elements> Decoder::readings_of(const DumpedTensor& dumped) const {
  if (dumped.typing != Typing::Bare) {
    return {buffers::at_face_value(dumped, target_.dtype)};
  }
  std::vector<Elements> readings;
  for (const DType dtype : kBareTypes) {
    const Elements elements{.buffer = dumped.tensor, .dtype = dtype};
    const bool is_possible = dumped.conventions.has_narrow_floats || !is_narrow_float(dtype);
    if (is_possible && elements.byte_count() == target_.frame.count * elements.width()) {
      readings.insert(dtype == target_.dtype ? readings.begin() : readings.end(), elements);
    }
  }
  return readings;
}

std::vector<Arrangement> Decoder::arrangements_of(const DumpedTensor& dumped, bool is_named) const {
  const Shape shape = squeezed(dumped_shape(dumped).value_or(Shape()));
  std::vector<Arrangement> arrangements = buffers::dense_arrangements(target_.frame);
  if (shape == squeezed(target_.values.shape())) {
    arrangements.resize(1);
  } else if (shape.size() > 1) {
    const auto differs = [&](const Arrangement& each) {
      return stored_shape(target_.frame, each) != shape;
    };
    arrangements.erase(
        std::remove_if(arrangements.begin() + (is_named ? 1 : 0), arrangements.end(), differs),
        arrangements.end());
  }
  return arrangements;
}

Decoding Decoder::fit(const Elements& elements, const Arrangement& arrangement) const {
  std::vector<Point> points;
  for (const std::vector<Point>& plane : landmarks_.gather(elements, arrangement)) {
    points.insert(points.end(), plane.begin(), plane.end());
  }
  Decoding decoding{.storage = {elements, arrangement}};
  Line& line = decoding.storage.scaling.lines.front();
  if (is_integer(elements.dtype) && is_float(target_.dtype)) {
    const std::optional<Line> fitted = fit_scale(points);
    line = fitted.value_or(same_magnitude(points));
    decoding.is_scale_guessed = !fitted;
    decoding.storage.scaling.slack.step = 1;
  }
  decoding.db = db_of(points, line);
  return decoding;
}

std::optional<Decoding> Decoder::decode(const DumpedTensor& dumped, bool is_named) const {
  if (!has_room_for(dumped, target_.frame.count)) {
    return std::nullopt;
  }
  std::optional<Decoding> best;
  for (const Arrangement& arrangement : arrangements_of(dumped, is_named)) {
    const bool is_plain = !arrangement.is_transposed(target_.frame);
    for (const Elements& elements : readings_of(dumped)) {
      const bool is_cheap = is_plain && target_.frame.count < 64;
      if ((is_named && is_plain) || is_cheap ||
          landmarks_.concordance(elements, arrangement) >= kLeastConcordance) {
        Decoding decoding = fit(elements, arrangement);
        const bool is_better =
            !best || decoding.db > best->db + (is_plain ? 0.1 : kClearlyBetterDb);
        if (is_better && (is_plain || decoding.db >= kScaleShowsDb)) {
          best = std::move(decoding);
        }
      }
    }
  }
  return best;
}

Tensor Decoder::restore(const Decoding& decoding) const {
  const buffers::Explanation& storage = decoding.storage;
  if (storage.scaling.is_identity() && !storage.arrangement.is_transposed(target_.frame)) {
    const Tensor& buffer = storage.elements.buffer;
    return Tensor::borrow(storage.elements.dtype, target_.values.shape(), buffer.data(),
                          buffer.owner())
        .converted(target_.dtype);
  }
  return buffers::restore(target_, storage).converted(target_.dtype);
}

std::string Decoder::describe(const Decoding& decoding) const {
  const buffers::Explanation& storage = decoding.storage;
  const Line& line = storage.scaling.lines.front();
  std::string text(name_of(storage.elements.dtype));
  if (storage.scaling.slack.step > 0) {
    text +=
        decoding.is_scale_guessed ? ", scale unknown" : fmt::format(", scale {:.4g}", line.gain);
  }
  if (line.offset != 0) {
    text += fmt::format(", zero at {:.4g}", line.offset);
  }
  if (storage.arrangement.is_transposed(target_.frame)) {
    text += ", in the order " + buffers::name_layout(target_.frame, storage.arrangement);
  }
  return text;
}

}  // namespace plumb
