#include "compare/probe_set.h"

#include <algorithm>

#include "compare/metrics.h"

namespace plumb {

ProbeSet::ProbeSet(const Graph& reference, std::vector<Probe> probes, ThreadPool& pool,
                   const Options& options)
    : probes_(std::move(probes)), options_(options) {
  for (const Probe& probe : probes_) {
    needs_.push_back(reference.find_value(probe.tensor));
    parts_.push_back(probe.kind == ProbeKind::Values ? PartMap::of(reference, needs_.back(), pool)
                                                     : nullptr);
  }
  for (const std::unique_ptr<PartMap>& parts : parts_) {
    if (parts) {
      needs_.insert(needs_.end(), parts->needs().begin(), parts->needs().end());
    }
  }
}

ProbeSet::Expected ProbeSet::expect(std::span<const Tensor> needed) {
  Expected expected;
  size_t next = probes_.size();
  for (size_t i = 0; i < probes_.size(); ++i) {
    expected.tensors.push_back(needed[i].clone());
    const size_t count = parts_[i] ? parts_[i]->needs().size() : 0;
    expected.labels.push_back(parts_[i] ? parts_[i]->label(needed.subspan(next, count)) : Tensor());
    next += count;
  }
  return expected;
}

std::vector<Measurement>::iterator ProbeSet::measurements_of(size_t probe, Verdict& verdict) const {
  std::vector<Measurement>& all = verdict.measurements;
  const auto found = std::find_if(all.begin(), all.end(), [&](const Measurement& each) {
    return each.probe.tensor == probes_[probe].tensor;
  });
  if (found != all.end()) {
    return found;
  }
  const auto first = std::ssize(all);
  all.push_back({.probe = probes_[probe], .tolerance = verdict.tolerance});
  for (size_t part = 0; parts_[probe] && part < parts_[probe]->part_count(); ++part) {
    all.push_back({.probe = probes_[probe],
                   .part = parts_[probe]->part_name(part),
                   .tolerance = verdict.tolerance});
  }
  return all.begin() + first;
}

void ProbeSet::measure(size_t sample, const Expected& expected, const Tensors& actual,
                       Verdict& verdict) const {
  std::vector<Metric> wholes(probes_.size());
  bool selections_agree = options_.sees_selections;
  for (size_t i = 0; i < probes_.size(); ++i) {
    if (probes_[i].kind == ProbeKind::Indices && actual[i]) {
      wholes[i] = compare_indices(expected.tensors[i], actual[i]);
      selections_agree = selections_agree && wholes[i].agreement == 1.0;
    }
  }
  for (size_t i = 0; i < probes_.size(); ++i) {
    auto measurement = measurements_of(i, verdict);
    const auto record = [&](Metric metric) {
      metric.sample = sample;
      (measurement++)->metrics.push_back(metric);
    };
    Tensor wanted = expected.tensors[i];
    Tensor found = actual[i];
    if (found && !probes_[i].reader.empty()) {
      leave_out_masked(wanted, found, selections_agree);
    }
    const bool is_alike = found && found.shape() == wanted.shape();
    if (probes_[i].kind == ProbeKind::Selected && !(selections_agree && is_alike)) {
      wholes[i] = compare_finiteness(wanted, found);
    } else if (probes_[i].kind != ProbeKind::Indices && found) {
      wholes[i] = compare_values(wanted, found, options_.trusts_reference);
    }
    if (probes_[i].kind == ProbeKind::Selected) {
      wholes[i].agreement = match_boxes(wanted, found);
    }
    record(wholes[i]);
    if (parts_[i]) {
      const size_t count = parts_[i]->part_count();
      for (const Metric& metric : is_alike ? compare_parts(wanted, found, expected.labels[i], count)
                                           : std::vector<Metric>(count)) {
        record(metric);
      }
    }
  }
}

}  // namespace plumb
