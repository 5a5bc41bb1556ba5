#include "results.h"

#include <nanobind/stl/map.h>

namespace plumb::python {
namespace {

/// What a Summary and a Report have in common.
template <typename Account>
nb::dict from_account(const Account& account) {
  nb::list files;
  for (const std::string& file : account.files) {
    files.append(nb::bytes(file.data(), file.size()));
  }
  nb::dict fields;
  fields["notes"] = to_texts(account.notes);
  fields["text"] = to_text(account.text);
  fields["json"] = to_text(account.json);
  fields["html"] = to_text(account.html);
  fields["files"] = files;
  return fields;
}

const char* name_of(Outcome verdict) {
  if (verdict == Outcome::Inconclusive) {
    return "inconclusive";
  }
  return verdict == Outcome::Pass ? "pass" : "fail";
}

nb::list from_infos(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) {
    list.append(nb::make_tuple(to_text(tensor.name),
                               tensor.type ? static_cast<int32_t>(*tensor.type) : 0, tensor.shape));
  }
  return list;
}

}  // namespace

nb::list from_findings(const std::vector<Finding>& findings) {
  nb::list list;
  for (const Finding& finding : findings) {
    list.append(nb::make_tuple(to_text(finding.cause), to_text(finding.node),
                               to_text(finding.message), to_text(finding.remedy),
                               to_texts(finding.nodes), to_text(finding.reference_node)));
  }
  return list;
}

nb::dict from_result(const Summary& summary) {
  return from_account(summary);
}

nb::dict from_result(const Accuracy& accuracy) {
  nb::dict fields = from_account(accuracy);
  fields["samples"] = accuracy.samples;
  fields["reference"] = accuracy.reference;
  fields["engine"] = accuracy.engine;
  return fields;
}

nb::dict from_result(const Latency& latency) {
  nb::dict fields = from_account(latency);
  fields["median_ms"] = latency.median_ms;
  fields["min_ms"] = latency.min_ms;
  fields["p90_ms"] = latency.p90_ms;
  fields["runs"] = latency.runs;
  fields["token_ms"] = latency.token_ms;
  return fields;
}

nb::dict from_result(const Report& report) {
  nb::list doubts;
  for (const Doubt& doubt : report.doubts) {
    doubts.append(
        nb::make_tuple(to_text(doubt.reason), to_text(doubt.message), to_text(doubt.remedy)));
  }
  nb::dict fields = from_account(report);
  fields["verdict"] = name_of(report.verdict);
  fields["sqnr_db"] = report.sqnr_db;
  fields["agreement"] = report.agreement;
  fields["findings"] = from_findings(report.findings);
  fields["doubts"] = doubts;
  fields["cut_short"] = to_text(report.cut_short);
  fields["junit"] = to_text(report.junit);
  fields["accuracy"] = report.accuracy;
  fields["reference_accuracy"] = report.reference_accuracy;
  return fields;
}

nb::dict from_result(const Result& result) {
  nb::list changes;
  for (const Change& change : result.changes) {
    changes.append(nb::make_tuple(to_text(change.method), to_text(change.node),
                                  to_text(change.message), to_texts(change.nodes)));
  }
  nb::list prices;
  for (const Price& price : result.prices) {
    prices.append(nb::make_tuple(to_text(price.step), price.sqnr_db, price.agreement,
                                 price.on_runtime, price.accuracy, price.weight_bytes,
                                 price.wide_mac_share, price.latency_ms));
  }
  nb::dict fields = from_result(static_cast<const Report&>(result));
  fields["engine"] = result.engine;
  fields["changes"] = changes;
  fields["prices"] = prices;
  fields["excluded_layers"] = to_texts(result.excluded_layers);
  fields["exclusions"] = result.exclusions;
  return fields;
}

nb::dict from_result(const Inspection& inspection) {
  nb::list layers;
  for (const Layer& layer : inspection.layers) {
    layers.append(nb::make_tuple(to_text(layer.node), to_text(layer.op), from_infos(layer.outputs),
                                 layer.parameters, layer.macs));
  }
  nb::dict fields = from_result(static_cast<const Report&>(inspection));
  fields["inputs"] = from_infos(inspection.inputs);
  fields["outputs"] = from_infos(inspection.outputs);
  fields["layers"] = layers;
  return fields;
}

}  // namespace plumb::python
