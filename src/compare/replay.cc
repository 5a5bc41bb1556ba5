#include "compare/replay.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "compare/metrics.h"
#include "measure/figures.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Off-by-one quantized values are ignored up to this share. Another order of summation moves only
/// a few values across a rounding boundary, whereas truncation moves half, and must be reported.
constexpr double kMostForgivenShare = 0.1;

/// Shows chosen tensors of the main graph to a function, which may return others in their place.
class Tap final : public Observer {
 public:
  using Wants = std::function<bool(const std::string& name)>;
  using Visit = std::function<Tensor(ValueId id, const Tensor& computed)>;

  Tap(const Graph& graph, Wants wants, Visit visit)
      : graph_(graph), wants_(std::move(wants)), visit_(std::move(visit)) {}

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    for (size_t i = 0; &graph == &graph_ && i < results.size(); ++i) {
      if (wants_(graph.value(node.outputs[i]).name)) {
        show(node.outputs[i], results[i]);
      }
    }
  }

 private:
  void show(ValueId id, Observed& result) const {
    std::vector<int64_t> natural(result.order.size());
    std::iota(natural.begin(), natural.end(), 0);
    const Tensor computed = result.reordered(natural);
    const Tensor other = visit_(id, computed);
    if (other && other.shape() == computed.shape()) {
      const Tensor stored =
          Observed{other.converted(computed.dtype()), natural}.reordered(result.order);
      std::copy_n(stored.data(), stored.byte_size(), result.stored.mutable_data());
    }
  }

  const Graph& graph_;
  Wants wants_;
  Visit visit_;
};

Engine literal_engine(Graph graph, const Workspace& workspace,
                      std::shared_ptr<const Backend> backend = cpu_backend()) {
  return workspace.build_with(std::move(graph),
                              {.fuse = false, .integers = false, .backend = std::move(backend)});
}

/// False if a later node rejects the values that the tap substituted.
bool run_tapped(const Engine& engine, const Tensors& inputs, ThreadPool& pool, Tap tap) {
  Tensors typed;
  for (const ValueId id : engine.graph().inputs()) {
    typed.push_back(inputs[typed.size()].converted(engine.graph().value(id).dtype));
  }
  try {
    Context(engine, pool).run(typed, &tap);
    return true;
  } catch (const Error& error) {
    if (may_be_of_device(error)) {
      throw;
    }
    return false;
  }
}

const Node* quantizer_of(const Graph& graph, ValueId tensor) {
  const NodeId producer = graph.producer(tensor);
  return producer != kNone && is_quantize(*graph.node(producer).op) ? &graph.node(producer)
                                                                    : nullptr;
}

ErrorSums compare_floats(std::span<const float> expected, std::span<const float> actual) {
  return compare(expected.data(), actual.data(), expected.size());
}

ErrorSums compare_levels(const Graph& graph, const Node& quantizer, const Tensor& expected,
                         const Tensor& recorded) {
  const Tensor& zero = graph.constant(quantizer.inputs.size() > 2 ? quantizer.inputs[2] : kNone);
  const double offset = zero.size() == 1 ? zero.to_double() : 0;
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> found = recorded.to_doubles();
  double single_steps = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    single_steps += std::abs(wanted[i] - found[i]) == 1 ? 1 : 0;
  }
  const bool forgives = single_steps <= kMostForgivenShare * static_cast<double>(wanted.size()) + 1;

  std::vector<float> signal;
  std::vector<float> actual;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_forgiven = forgives && std::abs(wanted[i] - found[i]) == 1;
    signal.push_back(static_cast<float>(wanted[i] - offset));
    actual.push_back(static_cast<float>((is_forgiven ? wanted[i] : found[i]) - offset));
  }
  return compare_floats(signal, actual);
}

/// Whether tensors computed from this one cannot be checked: it has the wrong shape, a NaN, or +inf
/// in a narrow type, where the runtime may have continued from a finite float32 value. -inf is
/// allowed, because masks use it.
bool is_poison(const Value& value, const LocalError& error) {
  const Tensor floats = error.recorded.converted(DType::Float32);
  const bool is_narrow = is_narrow_float(value.dtype);
  const auto is_bad = [&](float x) {
    return std::isnan(x) || (is_narrow && std::isinf(x) && x > 0);
  };
  return error.flaw == Flaw::OtherShape ||
         std::any_of(floats.values<float>().begin(), floats.values<float>().end(), is_bad);
}

std::vector<LocalError> without_poisoned(const Graph& graph, std::vector<LocalError> errors) {
  std::map<ValueId, LocalError*> by_tensor;
  for (LocalError& error : errors) {
    by_tensor[error.tensor] = &error;
  }
  std::vector<bool> is_poisoned(graph.values().size());
  std::vector<LocalError> kept;
  for (const Node& node : graph.nodes()) {
    const bool reads_poison = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
      return id != kNone && is_poisoned[id];
    });
    for (const ValueId output : node.outputs) {
      const auto found = by_tensor.find(output);
      if (found == by_tensor.end()) {
        is_poisoned[output] = reads_poison;
        continue;
      }
      is_poisoned[output] = is_poison(graph.value(output), *found->second);
      if (!reads_poison) {
        kept.push_back(std::move(*found->second));
      }
    }
  }
  return kept;
}

/// Injects the error into `computed`: added to float and quantized values, substituted for others.
Tensor with_error(const Graph& graph, const Tensor& computed, const LocalError& error) {
  const bool is_quantity =
      is_float(computed.dtype()) || quantizer_of(graph, error.tensor) != nullptr;
  std::vector<double> values = computed.to_doubles();
  const std::vector<double> expected = error.expected.to_doubles();
  const std::vector<double> recorded = error.recorded.to_doubles();
  for (size_t i = 0; i < values.size(); ++i) {
    const double change = recorded[i] - expected[i];
    if (recorded[i] != expected[i]) {
      values[i] = is_quantity && std::isfinite(change) ? values[i] + change : recorded[i];
    }
  }
  return Tensor::of<double>(computed.shape(), values);
}

}  // namespace

LocalError compare_locally(const Graph& graph, ValueId tensor, const Tensor& expected,
                           const Tensor& recorded) {
  const DType carrier = carrier_of(graph.value(tensor).dtype);
  LocalError error{tensor, expected.converted(carrier),
                   unflattened(recorded, expected).converted(carrier), kBrokenDb};
  if (expected.shape() != error.recorded.shape()) {
    error.flaw = Flaw::OtherShape;
    error.sums.new_non_finite = 1;  // so that a pooled ratio is broken too
    return error;
  }
  if (const Node* quantizer = quantizer_of(graph, tensor)) {
    error.sums = compare_levels(graph, *quantizer, expected, recorded);
  } else {
    error.sums = compare_floats(error.expected.converted(DType::Float32).values<float>(),
                                error.recorded.converted(DType::Float32).values<float>());
  }
  Discrepancy discrepancy;
  discrepancy.add(error.sums);
  error.db = discrepancy.sqnr_db();
  if (error.db == kBrokenDb) {
    error.flaw = range_of(recorded).nans() > 0 ? Flaw::NaN : Flaw::Infinity;
  }
  return error;
}

Replayer::Replayer(Graph graph, Workspace& workspace, std::shared_ptr<const Backend> backend)
    : workspace_(workspace),
      typed_(literal_engine(std::move(graph), workspace, std::move(backend))) {
  if (is_narrow_float(coarsest_type(typed_.graph()))) {
    wide_.emplace(literal_engine(widen(typed_.graph(), workspace.constants()), workspace));
  }
}

std::vector<LocalError> Replayer::replay(const Tensors& inputs, const Recording& recording,
                                         bool allows_width) const {
  std::vector<LocalError> errors;
  const auto is_recorded = [&](const std::string& name) { return recording.contains(name); };
  const auto compare = [&](ValueId id, const Tensor& computed) {
    errors.push_back(compare_locally(graph(), id, computed, recording.at(graph().value(id).name)));
    return errors.back().recorded;
  };
  run_tapped(typed_, inputs, workspace_.pool(), {graph(), is_recorded, compare});
  if (wide_ && allows_width) {
    allow_for_width(inputs, recording, errors);
  }
  return without_poisoned(graph(), std::move(errors));
}

/// Also accepts a result that matches float32, computed either from the recorded tensors before it
/// or from the graph's inputs.
void Replayer::allow_for_width(const Tensors& inputs, const Recording& recording,
                               std::vector<LocalError>& errors) const {
  std::map<std::string, LocalError*> by_name;
  for (LocalError& error : errors) {
    by_name[graph().value(error.tensor).name] = &error;
  }
  const Graph& wide = wide_->graph();
  const auto is_judged = [&](const std::string& name) { return by_name.contains(name); };
  for (const bool follows_recording : {true, false}) {
    const auto compare = [&](ValueId id, const Tensor& computed) {
      const Tensor& recorded = recording.at(wide.value(id).name);
      LocalError& known = *by_name.at(wide.value(id).name);
      if (LocalError other = compare_locally(graph(), known.tensor, computed, recorded);
          other.db > known.db) {
        known = std::move(other);
      }
      return follows_recording ? known.recorded : Tensor();
    };
    run_tapped(*wide_, inputs, workspace_.pool(), {wide, is_judged, compare});
  }
}

std::optional<Recording> Replayer::run(const Tensors& inputs, const std::vector<std::string>& names,
                                       std::span<const LocalError> errors) const {
  std::map<std::string, const LocalError*> to_make;
  for (const LocalError& error : errors) {
    to_make[graph().value(error.tensor).name] = &error;
  }
  const std::set<std::string> wanted(names.begin(), names.end());
  Recording results;
  bool fits = true;
  const auto matters = [&](const std::string& name) {
    return wanted.contains(name) || to_make.contains(name);
  };
  const auto visit = [&](ValueId id, const Tensor& computed) {
    const Value& value = graph().value(id);
    Tensor other;
    if (const auto found = to_make.find(value.name); found != to_make.end()) {
      const LocalError& error = *found->second;
      fits = fits && error.flaw != Flaw::OtherShape;
      if (fits && error.expected.shape() == computed.shape()) {
        other = with_error(graph(), computed, error);
      }
    }
    if (wanted.contains(value.name)) {
      results[value.name] = (other ? other : computed).converted(value.dtype);
    }
    return other;
  };
  if (!run_tapped(typed_, inputs, workspace_.pool(), {graph(), matters, visit}) || !fits) {
    return std::nullopt;
  }

  // No node writes these, so the tap has not seen them.
  for (ValueId id = 0; id < graph().values().size(); ++id) {
    if (graph().constant(id) && wanted.contains(graph().value(id).name)) {
      results[graph().value(id).name] = graph().constant(id);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const std::string& name = graph().value(graph().inputs()[i]).name; wanted.contains(name)) {
      results[name] = inputs[i];
    }
  }
  return results;
}

}  // namespace plumb
