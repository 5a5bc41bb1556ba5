#include "diagnose/traces/trace_table.h"

#include <fmt/core.h>

#include "compare/metrics.h"

namespace plumb::traces {
namespace {

void keep_worse(std::optional<double>& worst, std::optional<double> db) {
  if (db && (!worst || *db < *worst)) {
    worst = db;
  }
}

}  // namespace

void TraceTable::add(const AlignmentJob& job, const std::vector<AlignedTensor>& aligned,
                     const TensorValues& reference, const LocalErrors& local) {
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
  for (const AlignedTensor& record : aligned) {
    const ValueId id = record.tensor;
    const size_t position = rows_by_name_.at(key_of(record.dumped));
    TraceRow& row = rows_[position];
    if (row.tensor.empty()) {
      row.tensor = graph_.value(id).name;
      row.node = graph_.producer(id) == kNone ? "" : graph_.node(graph_.producer(id)).name;
      row.storage = record.storage;
      row.method = record.method;
      rows_by_tensor_[id] = position;
    }
    keep_worse(row.sqnr_db,
               compare_values(reference[id], record.values, /*trusts_reference=*/true).sqnr_db);
    if (const auto found = local.find(graph_.value(id).name); found != local.end()) {
      Discrepancy error;
      error.add(found->second);
      keep_worse(row.local_db, error.sqnr_db());
    }
  }
}

const TraceRow* TraceTable::row_of(ValueId id) const {
  const auto found = rows_by_tensor_.find(id);
  return found == rows_by_tensor_.end() ? nullptr : &rows_[found->second];
}

std::vector<std::string> TraceTable::unrecorded_outputs() const {
  std::vector<std::string> names;
  for (const ValueId id : graph_.outputs()) {
    if (row_of(id) == nullptr) {
      names.push_back(graph_.value(id).name);
    }
  }
  return names;
}

Finding TraceTable::describe_decline(double pass_mark_db, DType format) const {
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
