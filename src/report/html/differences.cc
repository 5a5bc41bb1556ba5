#include "report/html/differences.h"

#include "compare/tensor_details.h"
#include "report/html/tensor_detail_json.h"
#include "report/html/thumbnail.h"

namespace plumb {
namespace {

Json rows_of(const std::vector<TensorDiff>& tensors) {
  Json rows = Json::array();
  for (const TensorDiff& tensor : tensors) {
    rows.push_back(Json::object({{"node", tensor.name},
                                 {"expected", tensor.expected_form},
                                 {"actual", tensor.actual_form},
                                 {"sqnr_db", tensor.sqnr_db},
                                 {"finite", tensor.sqnr_db != kBrokenDb}}));
  }
  return rows;
}

/// `actual` may be absent.
Json detail_of(const TensorDiff& tensor, const Tensor& actual, const Json& node,
               bool with_pictures) {
  TensorDetail detail;
  detail.add(tensor.expected, channel_axis_of(tensor.expected.shape()));
  Json entry = Json::object({{"node", node}, {"role", "tensor"}, {"tensor", tensor.name}});
  if (actual) {
    detail.compare(tensor.expected, actual, "");
  }
  if (actual && with_pictures) {
    entry["expected_picture"] = thumbnail_of(tensor.expected, detail.range());
    entry["actual_picture"] = thumbnail_of(actual, detail.range());
  }
  entry["values"] = to_json(detail);
  return entry;
}

}  // namespace

Json states_of(const DiffResult& result, bool with_pictures) {
  // One tensor is drawn once, and not under each of its findings.
  const bool is_one = result.tensors.size() == 1;
  Json found = Json::array();
  Json restored = Json::array();
  for (const TensorDiff& tensor : result.tensors) {
    if (!tensor.expected || tensor.expected.size() == 0) {
      continue;
    }
    const Json node = is_one ? Json() : Json(tensor.name);
    found.push_back(detail_of(tensor, tensor.found, node, with_pictures));
    if (tensor.restored) {
      restored.push_back(detail_of(tensor, tensor.restored, node, with_pictures));
    }
  }
  return std::vector{Json::object({{"name", "as it is"},
                                   {"layers", is_one ? Json() : rows_of(result.tensors)},
                                   {"closeups", found}}),
                     Json::object({{"name", "converted"}, {"closeups", restored}})};
}

}  // namespace plumb
