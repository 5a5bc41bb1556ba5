#include "diagnose/traces/scoreboard.h"

#include <fmt/core.h>

#include <algorithm>

#include "compare/metrics.h"
#include "graph/data_flow.h"

namespace plumb::traces {
namespace {

void keep_worse(std::optional<double>& worst, std::optional<double> db) {
  if (db && (!worst || *db < *worst)) {
    worst = db;
  }
}

/// Those that `choose_probes` does not judge by their values, since a near tie can change them.
std::vector<bool> find_selected(const Graph& graph) {
  std::vector<bool> is_selected(graph.values().size());
  for (const Probe& probe : choose_probes(graph)) {
    if (const ValueId id = find_probe(graph, probe);
        id != kNone && probe.kind != ProbeKind::Values) {
      is_selected[id] = true;
    }
  }
  for (const Node& node : graph.nodes()) {
    const bool reads_selected =
        std::any_of(node.inputs.begin(), node.inputs.end(),
                    [&](ValueId id) { return id != kNone && is_selected[id]; });
    for (const ValueId id : node.outputs) {
      is_selected[id] = is_selected[id] || (reads_selected && !graph.is_output(id));
    }
  }
  return is_selected;
}

}  // namespace

Scoreboard::Scoreboard(const Graph& graph, ThreadPool& pool)
    : graph_(graph), pool_(pool), is_selected_(find_selected(graph)) {}

/// The recorded tensors that are outputs, or that reach one through no other recorded tensor.
std::vector<const Placement*> Scoreboard::choose_judged(
    const std::vector<Placement>& placements) const {
  std::map<ValueId, const Placement*> recorded;
  for (const Placement& placement : placements) {
    recorded[placement.tensor] = &placement;
  }
  const std::vector<bool> is_data = depends_on_data(graph_);
  std::vector<bool> is_seen(graph_.values().size());
  std::vector<const Placement*> chosen;
  for (std::vector<ValueId> pending = graph_.outputs(); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNone || is_seen[id] || !is_data[id]) {
      continue;
    }
    is_seen[id] = true;
    const bool is_recorded = recorded.contains(id);
    if (is_recorded && (!is_selected_[id] || graph_.is_output(id))) {
      chosen.push_back(recorded.at(id));
    }
    if ((!is_recorded || is_selected_[id]) && graph_.producer(id) != kNone) {
      const std::vector<ValueId>& inputs = graph_.node(graph_.producer(id)).inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  return chosen;
}

Scoreboard::Judged& Scoreboard::judged_for(ValueId id) {
  Judged& judged = judged_[id];
  if (judged.measurements.empty()) {
    const Value& value = graph_.value(id);
    const ProbeKind selected = is_float(value.dtype) ? ProbeKind::Selected : ProbeKind::Indices;
    const Probe probe{is_selected_[id] ? selected : ProbeKind::Values, value.name, value.name};
    judged.parts = is_selected_[id] ? nullptr : PartMap::of(graph_, id, pool_);
    judged.measurements.push_back({.probe = probe});
    for (size_t part = 0; judged.parts && part < judged.parts->part_count(); ++part) {
      judged.measurements.push_back({.probe = probe, .part = judged.parts->part_name(part)});
    }
  }
  return judged;
}

double Scoreboard::comparator(size_t sample, const Values& reference,
                              const std::vector<Placement>& placements) {
  double worst = kExactDb;
  for (const Placement* placement : choose_judged(placements)) {
    Judged& judged = judged_for(placement->tensor);
    const Tensor& expected = reference[placement->tensor];
    const Tensor actual = placement->values.converted(expected.dtype());
    std::vector<Metric> metrics;
    if (const ProbeKind kind = judged.measurements.front().probe.kind; kind == ProbeKind::Values) {
      metrics = {compare_values(expected, actual, /*trusts_reference=*/true)};
    } else if (kind == ProbeKind::Indices) {
      metrics = {compare_indices(expected, actual)};
    } else {
      metrics = {compare_finiteness(expected, actual)};
      metrics.front().agreement = match_boxes(expected, actual);
    }
    if (judged.parts && expected.shape() == actual.shape()) {
      Tensors needed;
      for (const ValueId id : judged.parts->needs()) {
        needed.push_back(reference[id]);
      }
      const auto parts =
          compare_parts(expected, actual, judged.parts->label(needed), judged.parts->part_count());
      metrics.insert(metrics.end(), parts.begin(), parts.end());
    }
    for (size_t i = 0; i < metrics.size(); ++i) {
      metrics[i].sample = sample;
      worst = std::min(worst, metrics[i].sqnr_db.value_or(kExactDb));
      judged.measurements[i].metrics.push_back(metrics[i]);
    }
  }
  return worst;
}

void Scoreboard::record(const AlignmentJob& job, const std::vector<Placement>& placements,
                        const Values& reference, const std::map<std::string, double>& local_db) {
  // Files that are named after their samples are one row, as is a name that each sample repeats.
  const auto key_of = [&](size_t i) {
    return job.dumped.size() == 1 ? "" : fmt::format("{} {}", i, job.dumped[i].name);
  };
  for (size_t i = 0; i < job.dumped.size(); ++i) {
    const bool is_constant = job.named[i] != kNone && graph_.constant(job.named[i]);
    if (!is_constant && rows_by_name_.try_emplace(key_of(i), rows_.size()).second) {
      rows_.push_back({.name = job.dumped[i].name, .path = job.dumped[i].path});
    }
  }
  for (const Placement& placement : placements) {
    const ValueId id = placement.tensor;
    const size_t position = rows_by_name_.at(key_of(placement.dumped));
    TraceRow& row = rows_[position];
    if (row.tensor.empty()) {
      row.tensor = graph_.value(id).name;
      row.node = graph_.producer(id) == kNone ? "" : graph_.node(graph_.producer(id)).name;
      row.storage = placement.storage;
      row.method = placement.method;
      rows_by_tensor_[id] = position;
    }
    keep_worse(row.sqnr_db,
               compare_values(reference[id], placement.values, /*trusts_reference=*/true).sqnr_db);
    if (const auto local = local_db.find(graph_.value(id).name); local != local_db.end()) {
      keep_worse(row.local_db, local->second);
    }
  }
  for (const Node& node : graph_.nodes()) {
    if (const Tensor& result = reference[node.outputs.front()]; result.dtype() == DType::Float32) {
      std::pair<Shape, Range>& entry = ranges_[node.outputs.front()];
      entry.first = result.shape();
      entry.second.add(result.values<float>());
    }
  }
}

Verdict Scoreboard::verdict(Tolerance tolerance) const {
  Verdict verdict{tolerance};
  for (const auto& entry : judged_) {
    for (const Measurement& measurement : entry.second.measurements) {
      verdict.measurements.push_back(measurement);
      verdict.measurements.back().tolerance = tolerance;
    }
  }
  return verdict;
}

const TraceRow* Scoreboard::row_of(ValueId id) const {
  const auto found = rows_by_tensor_.find(id);
  return found == rows_by_tensor_.end() ? nullptr : &rows_[found->second];
}

std::vector<LayerRow> Scoreboard::layers(DType format) const {
  std::vector<LayerRow> layers;
  for (const Node& node : graph_.nodes()) {
    if (const auto range = ranges_.find(node.outputs.front()); range != ranges_.end()) {
      const TraceRow* row = row_of(node.outputs.front());
      layers.push_back({.node = node.name,
                        .sources = node.sources,
                        .op = node.op->type(),
                        .type = format,
                        .shape = range->second.first,
                        .range = range->second.second,
                        .sqnr_db = row == nullptr ? std::nullopt : row->sqnr_db,
                        .local_db = row == nullptr ? std::nullopt : row->local_db});
    }
  }
  return layers;
}

std::vector<std::string> Scoreboard::unrecorded_outputs() const {
  std::vector<std::string> names;
  for (const ValueId id : graph_.outputs()) {
    if (row_of(id) == nullptr) {
      names.push_back(graph_.value(id).name);
    }
  }
  return names;
}

Finding Scoreboard::describe_decline(double pass_mark_db, DType format) const {
  const TraceRow* first = nullptr;
  for (const Node& node : graph_.nodes()) {
    const TraceRow* row = row_of(node.outputs.front());
    if (row != nullptr && row->sqnr_db &&
        (first == nullptr || (*first->sqnr_db >= pass_mark_db && row->sqnr_db < first->sqnr_db))) {
      first = row;
    }
  }
  Finding finding{
      .node = first == nullptr ? rows_.front().name : first->node,
      .message = "No layer was found to be wrong on its own inputs, but small errors add up.",
      .remedy = is_integer(format) ? "<<layers>> shows each layer's part. <<plumb check>> with "
                                     "<<precision int8>> looks for the layers that need more bits."
                                   : "<<layers>> shows each layer's part. If so much error is "
                                     "acceptable, lower <<min-sqnr>>."};
  if (first != nullptr) {
    finding.message += fmt::format(" Here they reach {}.", describe_db(*first->sqnr_db));
  }
  return finding;
}

}  // namespace plumb::traces
