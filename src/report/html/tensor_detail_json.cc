#include "report/html/tensor_detail_json.h"

#include <cmath>

namespace plumb {
namespace {

/// Whole decibels are enough for a colour, and keep a map of thousands of cells small.
Json whole_db(const ErrorTally& error) {
  const double db = error.sqnr_db();
  return db == kBrokenDb ? Json() : Json(static_cast<int64_t>(std::floor(db)));
}

Json histogram_of(const std::vector<int64_t>& counts) {
  const auto is_used = [](int64_t count) { return count > 0; };
  const auto first = std::find_if(counts.begin(), counts.end(), is_used);
  if (first == counts.end()) {
    return {};
  }
  const auto end = std::find_if(counts.rbegin(), counts.rend(), is_used).base();
  const double octave =
      TensorDetail::kLowestOctave + static_cast<double>(first - counts.begin()) / 2;
  return Json::object({{"first_octave", octave}, {"counts", std::vector<int64_t>(first, end)}});
}

Json channels_of(const TensorDetail& detail) {
  Json groups = Json::array();
  for (const TensorDetail::ChannelGroup& group : detail.channels()) {
    groups.push_back(Json::object({{"min", static_cast<double>(group.min)},
                                   {"max", static_cast<double>(group.max)},
                                   {"sqnr_db", whole_db(group.error)}}));
  }
  return Json::object(
      {{"axis", detail.channel_axis()}, {"count", detail.channel_count()}, {"groups", groups}});
}

Json worst_of(const TensorDetail::Worst& worst) {
  Json cells = Json::array();
  for (const ErrorTally& cell : worst.map.cells) {
    cells.push_back(whole_db(cell));
  }
  return Json::object({{"sample", worst.sample},
                       {"shape", worst.shape},
                       {"sqnr_db", worst.sqnr_db},
                       {"row_axis", worst.map.row_axis},
                       {"column_axis", worst.map.column_axis},
                       {"columns", worst.map.columns},
                       {"cells", cells}});
}

}  // namespace

Json to_json(const TensorDetail& detail) {
  return Json::object({{"count", detail.count()},
                       {"min", detail.range().min()},
                       {"max", detail.range().max()},
                       {"became_infinite", detail.fates().infinite},
                       {"became_nan", detail.fates().nan},
                       {"became_zero", detail.fates().lost},
                       {"histogram", histogram_of(detail.magnitudes())},
                       {"channels", channels_of(detail)},
                       {"worst", detail.worst() ? worst_of(*detail.worst()) : Json()}});
}

}  // namespace plumb
