#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compare/finding.h"
#include "compare/generation_verdict.h"
#include "compare/layers.h"
#include "compare/outcome.h"
#include "compare/verdict.h"

namespace plumb {

/// One place where an integer model quantizes: a layer's weights, or a tensor.
struct Quantizer {
  bool is_weights = false;
  std::string node;  ///< The layer, or the node that gives the tensor or first reads it.
  std::string op;
  std::string tensor;
  int bits = 8;
};

/// The score of the outputs with only this quantizer enabled.
struct Effect {
  size_t position = 0;  ///< Among the model's quantizers.
  Quantizer quantizer;
  Score score;
};

struct RuntimeSummary {
  std::string name;  ///< With its version and device.
  size_t builds = 0;
  Verdict own;                ///< plumb's, at the same precision.
  std::string faulty_node;    ///< The first that the runtime itself gets wrong, if any.
  bool is_reducible = false;  ///< The fault reproduces in a subgraph.
  std::vector<std::string> failed_rewrites;  ///< The methods that did not cure it.
  std::optional<DType> arithmetic;           ///< What it seems to have, if the data can tell.
};

/// The nodes that a device computes otherwise than the CPU in one way, and beyond what rounding
/// explains.
struct Departure {
  Finding description;  ///< No finding of the check's until an experiment has confirmed it.
  double db = 0;        ///< The worst of them, against the CPU on the device's own inputs.
};

/// Of the tensors whose statistics a device has reduced, the one that differs most from the CPU's.
struct StatisticsGap {
  size_t tensors = 0;
  size_t samples = 0;
  std::string tensor;  ///< Empty if none differs.
  size_t sample = 0;
  double gap = 0;  ///< As a share of its size. Infinite if it is finite on one side only.
};

/// A device's nodes on one sample, each against the CPU on the device's own inputs.
struct NodeComparison {
  std::string sample;
  std::vector<Departure> departures;  ///< In running order.
  size_t unchecked = 0;               ///< The tensors that were computed from a NaN or an infinity.
};

/// A device beside its rehearsal, which is the same typed graph on the CPU.
struct DeviceComparison {
  std::string name;
  Verdict on_device;
  Verdict rehearsed;
  std::optional<StatisticsGap> statistics;
  std::optional<NodeComparison> nodes;
};

/// One dumped tensor. The ratios are those of its worst sample.
struct TraceRow {
  std::string name;
  std::string path;
  std::string tensor;   ///< The model's. Empty if it could not be aligned, and so is unchecked.
  std::string node;     ///< Empty for an input.
  std::string storage;  ///< "uint8, scale 32".
  std::string method;   ///< How it was aligned.
  std::optional<double> sqnr_db;
  std::optional<double> local_db;
};

struct DumpSummary {
  bool is_format_guessed = false;
  std::vector<TraceRow> rows;  ///< In the dump's order.
  std::vector<std::string> unrecorded_outputs;
};

/// One thing that a repair did to the model.
struct Change {
  std::string method;          ///< Such as "rescale", "int16" or "float32".
  std::optional<Cause> cause;  ///< Absent for headroom.
  std::string node;            ///< The one that was blamed or, of many, changed most.
  std::string description;
  std::vector<std::string> nodes;  ///< Those that it widens or rewrites.
  std::string reason;              ///< A sentence on what a runtime did, if that is known.
};

/// What computes in a wider format than was asked for.
struct WideShare {
  std::vector<std::string> nodes;
  size_t total = 0;                 ///< Of all nodes or, in integers, of the layers with weights.
  std::optional<double> mac_share;  ///< Absent for a model without multiply-accumulates.
};

/// How a repaired model fares on a sample that was derived from the user's.
struct StressResult {
  std::string inputs;  ///< Such as "inputs 16 times quieter".
  double db = 0;
  bool passes = false;
};

/// What the float model, the model as first quantized, or one step of its repair gives and costs.
struct Price {
  std::string step;               ///< Such as "fp32", "int8" or "+ int16".
  std::optional<double> sqnr_db;  ///< Absent for the float model, as `agreement` is.
  std::optional<double> agreement;
  bool is_from_runtime = false;    ///< Those two were measured on the runtime, and not in plumb.
  std::optional<double> accuracy;  ///< The headline metric, if the repair was held to one.
  int64_t weight_bytes = 0;
  double wide_mac_share = 0;
  std::optional<double> latency_ms;  ///< Absent without a runtime, or if it gave no time.
};

/// What tells another tool's quantizer to leave some layers in float.
struct Exclusion {
  std::string tool;
  std::string code;
};

struct RepairSummary {
  Verdict before;
  bool is_found = false;  ///< If false, the findings say what prevents a repair.
  std::vector<Change> changes;
  size_t held_out = 0;  ///< Samples on which no choice of the search was measured.
  std::optional<WideShare> wide;
  std::optional<double> headroom;  ///< The smallest margin to overflow; absent if ample.
  std::vector<StressResult> stress;
  bool fails_only_in_half = false;  ///< `before` is that of half arithmetic, and the other passes.

  // Only for a quantized model.
  std::vector<Price> prices;
  std::string accuracy_title;  ///< Of their metric, such as "top-1".
  bool accuracy_is_share = true;
  std::vector<std::string> excluded_layers;  ///< The wide ones, as the float model's file has them.
  std::vector<Exclusion> exclusions;
};

/// What a check or a repair found, in any format and wherever the model ran.
struct CheckResult {
  NumberFormat format;
  Verdict verdict;
  std::vector<Finding> findings;  ///< Worst first; none unless it fails, or may on some devices.
  std::vector<std::string> notes;
  std::vector<Doubt> doubts;  ///< They make the outcome inconclusive, unless it fails.
  std::vector<LayerRow> layers;
  /// For an integer model in plumb, worst first. Empty unless it fails or layers were asked for.
  std::optional<std::vector<Effect>> ranking;
  std::optional<RuntimeSummary> runtime;
  std::optional<DeviceComparison> device;
  std::optional<DumpSummary> dump;
  std::optional<RepairSummary> repair;
  std::optional<GenerationVerdict> generation;  ///< For a repair, that of the repaired model.

  double pass_mark_db() const { return verdict.tolerance.pass_mark_db; }
  bool fails() const {
    return has_certain(findings) || !verdict.passes() || (repair && !repair->is_found) ||
           (generation && !generation->passes());
  }
  Outcome outcome() const { return outcome_of(fails(), doubts); }
};

/// Told of a result while a search is still adding to it.
using ResultListener = std::function<void(const CheckResult& so_far)>;

}  // namespace plumb
