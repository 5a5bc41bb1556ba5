#include "diagnose/traces/resizing.h"

#include <algorithm>
#include <array>
#include <set>

#include "align/decoder.h"
#include "align/interpreter.h"
#include "data/resample.h"
#include "support/error.h"

namespace plumb::traces {
namespace {

/// Rounding pixels to bytes, and then to a device's integers, leaves about this much.
constexpr double kSameResizingDb = 32;
constexpr double kNoRoomForBetterDb = 50;

/// The lengths to which published recipes scale a picture before they crop it to `side`.
std::set<int64_t> usual_shorter_sides(int64_t side) {
  return {side,         side + 8,           side + 12,     side + 32,
          side * 8 / 7, (side * 8 + 6) / 7, side * 10 / 9, side * 20 / 19};
}

/// A picture's shorter side, whatever the layout: channels and a batch are shorter still.
int64_t shorter_side_of(Shape shape) {
  std::sort(shape.begin(), shape.end());
  return shape[shape.size() - 2];
}

class ResizingSearch {
 public:
  ResizingSearch(const AlignmentJob& job, DataOptions data, size_t sample, size_t position)
      : job_(job), data_(std::move(data)), sample_(sample), position_(position) {}

  std::optional<OtherResizing> run(const Tensor& given) && {
    best_.given_db = best_.db = match_db(given).value_or(kCertainDb);
    if (best_.given_db >= kNoRoomForBetterDb) {
      return std::nullopt;
    }
    // The part of the picture that is kept matters far more than the filter, so it is found first.
    try_filters();
    ImageOptions trial = data_.pictures;
    trial.resized = {};
    trial.shorter_side = 0;
    for (const ResizeMode mode : {ResizeMode::Stretch, ResizeMode::Crop, ResizeMode::Letterbox}) {
      trial.resize = mode;
      consider(trial);
    }
    trial.resize = ResizeMode::Crop;
    for (const int64_t side : usual_shorter_sides(shorter_side_of(given.shape()))) {
      trial.shorter_side = side;
      consider(trial);
    }
    try_filters();
    const bool is_clear = best_.db >= std::max(kSameResizingDb, best_.given_db + kClearlyBetterDb);
    return is_clear ? std::optional(std::move(best_)) : std::nullopt;
  }

 private:
  /// Of the recorded tensor that bears the input's name or else, of the nameless, the likest.
  std::optional<double> match_db(const Tensor& input) const {
    const ValueId id = job_.graph.inputs()[position_];
    const bool is_named = std::count(job_.named.begin(), job_.named.end(), id) > 0;
    const Decoder decoder(input);
    std::optional<double> best;
    for (size_t i = 0; i < job_.dumped.size(); ++i) {
      if (job_.named[i] == (is_named ? id : kNone) && has_room_for(job_.dumped[i], input.size())) {
        const std::optional<Decoding> decoding = decoder.decode(job_.dumped[i], true);
        best = std::max(best.value_or(-kCertainDb), decoding ? decoding->db : -kCertainDb);
      }
    }
    return best;
  }

  void try_filters() {
    ImageOptions trial = data_.pictures;
    for (const ResizeFilter filter :
         {ResizeFilter::Bilinear, ResizeFilter::Bicubic, ResizeFilter::OpenCv}) {
      trial.filter = filter;
      consider(trial);
    }
  }

  /// Makes `pictures` those of the data, if they match better.
  void consider(const ImageOptions& pictures) {
    if (pictures == data_.pictures) {
      return;
    }
    DataOptions data = data_;
    data.pictures = pictures;
    try {
      std::unique_ptr<Samples> samples = open_samples(job_.graph, data);
      const std::optional<double> db = match_db(samples->load(sample_).inputs[position_]);
      if (db && *db > best_.db) {
        best_ = {std::move(samples), resize_flags(pictures), *db, best_.given_db};
        data_ = std::move(data);
      }
    } catch (const Error&) {
      return;  // This way does not cover the input.
    }
  }

  const AlignmentJob& job_;
  DataOptions data_;
  size_t sample_;
  size_t position_;
  OtherResizing best_;
};

}  // namespace

std::optional<OtherResizing> find_other_resizing(const AlignmentJob& job, const DataOptions& data,
                                                 size_t sample, size_t position,
                                                 const Tensor& given) {
  return ResizingSearch(job, data, sample, position).run(given);
}

}  // namespace plumb::traces
