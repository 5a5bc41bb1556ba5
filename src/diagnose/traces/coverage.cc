#include "diagnose/traces/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "compare/metrics.h"
#include "compare/tolerance.h"
#include "graph/data_flow.h"
#include "ops/array/reshape.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

/// The recorded tensor that has the elements of `id`: itself, or one that is only reshaped to it.
const AlignedTensor* record_of(const Graph& graph, ValueId id,
                               const std::vector<AlignedTensor>& aligned) {
  while (true) {
    const auto found = std::find_if(aligned.begin(), aligned.end(),
                                    [&](const AlignedTensor& each) { return each.tensor == id; });
    if (found != aligned.end()) {
      return &*found;
    }
    const NodeId producer = graph.producer(id);
    if (producer == kNone ||
        dynamic_cast<const ReshapingOp*>(graph.node(producer).op.get()) == nullptr) {
      return nullptr;
    }
    id = graph.node(producer).inputs.front();
  }
}

/// The verdict holds no selection to the pass mark, since a near tie can change it. So only one
/// that comes out the same is known to be right.
bool is_same_selection(const Tensor& expected, const Tensor& recorded, double pass_mark_db) {
  const Tensor actual = recorded.converted(expected.dtype());
  if (!is_float(expected.dtype())) {
    return compare_indices(expected, actual).agreement.value_or(0) >= kSureAgreement;
  }
  if (const std::optional<double> agreement = match_boxes(expected, actual)) {
    return *agreement >= kSureAgreement;
  }
  return compare_values(expected, actual, /*trusts_reference=*/true).sqnr_db >= pass_mark_db;
}

}  // namespace

Coverage::Coverage(const Graph& graph) : graph_(graph), is_selected_(find_selected(graph)) {}

void Coverage::add(const DumpedTensors& dumped, const std::vector<AlignedTensor>& aligned,
                   const TensorValues& reference, double pass_mark_db) {
  const std::vector<bool> is_data = depends_on_data(graph_);
  for (const ValueId output : graph_.outputs()) {
    if (!is_data[output]) {
      continue;
    }
    const AlignedTensor* record = record_of(graph_, output, aligned);
    if (record == nullptr) {
      unrecorded_.insert(output);
      continue;
    }
    if (record->step > 0) {
      with_fitted_scale_.insert(output);
      float_advice_ = dumped[record->dumped].conventions.float_advice;
    }
    if (record->is_layout_fitted) {
      with_fitted_layout_.insert(output);
    }
    if (is_selected_[output] &&
        !is_same_selection(reference[record->tensor], record->values, pass_mark_db)) {
      chosen_otherwise_.insert(output);
    }
  }
}

std::string Coverage::names_of(const std::set<ValueId>& outputs) const {
  std::vector<std::string> names;
  for (const ValueId id : outputs) {
    names.push_back(fmt::format("'{}'", graph_.value(id).name));
  }
  return fmt::format("the output{} {}", names.size() > 1 ? "s" : "", listed(names, 4));
}

std::vector<Doubt> Coverage::doubts() const {
  std::vector<Doubt> doubts;
  const auto raise = [&](const std::set<ValueId>& outputs, std::string_view before,
                         std::string_view after, std::string remedy) {
    if (!outputs.empty()) {
      doubts.push_back({.kind = Doubt::Kind::NotCompared,
                        .message = fmt::format("{} {}{}", before, names_of(outputs), after),
                        .remedy = std::move(remedy)});
    }
  };
  raise(unrecorded_, "No recorded tensor was matched with", ", in one sample or more.",
        "Record every output, under its name in the model. If the device's work ends earlier, name "
        "its last tensors with <<output>>.");
  raise(with_fitted_scale_, "The dump holds integers without a scale for",
        ". A scale was fitted, so a result that is wrong by one factor or offset would look right.",
        fmt::format("Record the outputs as floats, as the application gets them.{}{}",
                    float_advice_.empty() ? "" : " ", float_advice_));
  raise(with_fitted_layout_, "The dump holds bare bytes in another order than the model's for",
        ". The order was fitted, so a wrong layout would look right.",
        "Record the outputs with their shapes, as in .npy files, or in the model's own order.");
  raise(chosen_otherwise_, "The run selected otherwise than plumb for",
        ". Near ties can do that, and so can a fault.",
        "Record the tensors that are selected from, and name them with <<output>>. <<plumb eval>> "
        "shows what such changes cost.");
  return doubts;
}

}  // namespace plumb::traces
