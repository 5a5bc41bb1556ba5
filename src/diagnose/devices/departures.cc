#include "diagnose/devices/departures.h"

#include <algorithm>
#include <cmath>

#include "diagnose/runtimes/miscompute.h"
#include "graph/data_flow.h"
#include "ops/half_arithmetic.h"

namespace plumb {
namespace {

/// Another order of summation moves a narrow result by one place at most, and only here and there.
/// These are the last bits that may differ on average: in such a result, in one whose running sums
/// or inner values are half too, and in float32, whose sums and functions have no wider type.
constexpr int kLooseNarrowBits = 2;
constexpr int kLooseHalfSumBits = 6;
constexpr int kLooseFloat32Bits = 11;

/// The ratio under which rounding does not explain a tensor's error. That is 78 dB in float32, 54
/// dB in float16, 30 dB with half sums or half arithmetic, and 36 dB in bfloat16. A quantized
/// tensor is held to its steps instead, by `compare_locally`.
double rounding_floor_db(const Graph& graph, ValueId tensor) {
  const DType type = graph.value(tensor).dtype;
  const OpSpec& spec = graph.node(graph.producer(tensor)).op->spec();
  if (spec.accumulator == DType::Float16 || spec.arithmetic == DType::Float16) {
    return kDbPerBit * (format_of(DType::Float16).precision_bits - kLooseHalfSumBits);
  }
  if (is_narrow_float(type)) {
    return kDbPerBit * (format_of(type).precision_bits - kLooseNarrowBits);
  }
  return is_float(type) ? kDbPerBit * (format_of(DType::Float32).precision_bits - kLooseFloat32Bits)
                        : kExactDb;
}

/// A sum whose terms cancel, such as the mean of normalized values, is all rounding. So its error
/// is held against its terms.
bool is_cancelled_sum(const Graph& graph, const RunRecord& record, const LocalError& error) {
  const Node& node = graph.node(graph.producer(error.tensor));
  const auto terms = node.input(0) == kNone ? record.tensors.end()
                                            : record.tensors.find(graph.value(node.inputs[0]).name);
  if (error.flaw != Flaw::None || is_layer(node) || node.op->traits().role != Role::Computes ||
      terms == record.tensors.end() || terms->second.size() <= error.expected.size()) {
    return false;
  }
  const Tensor floats = terms->second.converted(DType::Float32);
  const double power = summarize(floats.values<float>().data(), floats.size()).sum_of_squares;
  return ratio_db(power, error.sums.noise) >=
         kDbPerBit * (format_of(DType::Float32).precision_bits - kLooseNarrowBits);
}

/// The tensor's ratio against the CPU's with its half subnormals made zero.
double db_if_flushed(const Graph& graph, const LocalError& error) {
  if (graph.value(error.tensor).dtype != DType::Float16) {
    return kBrokenDb;
  }
  Tensor flushed = error.expected.clone();
  for (float& value : flushed.mutable_values<float>()) {
    value = std::abs(value) < kSmallestNormalHalf ? 0 : value;
  }
  return compare_locally(graph, error.tensor, flushed, error.recorded).db;
}

/// Takes the errors that flushing explains out of `errors`. They are one habit of the device, in
/// whatever operators.
Miscompute take_flushes(const Graph& graph, std::vector<LocalError>& errors) {
  Miscompute flushes{.behaviour = "flush float16 subnormals to zero"};
  std::ranges::stable_sort(errors, {}, &LocalError::db);
  std::erase_if(errors, [&](const LocalError& error) {
    const double db = db_if_flushed(graph, error);
    if (db < rounding_floor_db(graph, error.tensor)) {
      return false;
    }
    if (flushes.errors.empty()) {
      flushes.run = {graph.producer(error.tensor)};
      flushes.behaviour_db = db;
    }
    flushes.errors.push_back(error);
    flushes.nodes.push_back(graph.producer(error.tensor));
    return true;
  });
  return flushes;
}

std::vector<std::string> computed_tensors(const Graph& graph) {
  const std::vector<bool> is_data = depends_on_data(graph);
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.outputs) {
      if (is_data[id]) {
        names.push_back(graph.value(id).name);
      }
    }
  }
  return names;
}

std::vector<Miscompute> faults_in(const Replayer& on_cpu, const RunRecord& record,
                                  std::vector<LocalError> errors) {
  const Graph& graph = on_cpu.graph();
  std::erase_if(errors, [&](const LocalError& error) {
    return error.db >= rounding_floor_db(graph, error.tensor) ||
           is_cancelled_sum(graph, record, error);
  });
  Miscompute flushes = take_flushes(graph, errors);
  std::vector<Miscompute> faults = find_miscomputes(on_cpu, record, nullptr, errors, kExactDb);
  std::erase_if(faults, [](const Miscompute& fault) { return fault.is_score_noise; });
  if (!flushes.errors.empty()) {
    faults.push_back(std::move(flushes));
  }
  std::ranges::stable_sort(faults, {}, [](const Miscompute& fault) { return fault.nodes.front(); });
  return faults;
}

}  // namespace

std::optional<NodeComparison> find_departures(const Graph& typed,
                                              const std::shared_ptr<const Backend>& device,
                                              Workspace& workspace, const Sample& sample) {
  workspace.report("Comparing the device's nodes", 0, 0);
  const Tensors inputs = workspace.feed(typed, sample);
  std::optional<Recording> recording =
      Replayer(workspace.build_with(typed, {.backend = device}), workspace)
          .run(inputs, computed_tensors(typed));
  if (!recording) {
    return std::nullopt;
  }
  const RunRecord record{inputs, std::move(*recording)};
  const Replayer on_cpu(workspace.build(typed), workspace);
  std::vector<LocalError> errors = on_cpu.replay(inputs, record.tensors);
  NodeComparison nodes{.sample = sample.origin, .unchecked = record.tensors.size() - errors.size()};
  for (const Miscompute& fault : faults_in(on_cpu, record, std::move(errors))) {
    Finding description = describe_miscompute(typed, fault, "the device");
    description.sample = sample.origin;
    nodes.departures.push_back({std::move(description), fault.errors.front().db});
  }
  return nodes;
}

}  // namespace plumb
