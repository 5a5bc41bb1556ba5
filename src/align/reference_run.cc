#include "align/reference_run.h"

#include <cmath>
#include <random>
#include <set>

#include "candidates/counterparts.h"
#include "candidates/module.h"
#include "compare/replay.h"
#include "graph/data_flow.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

constexpr int64_t kSketchSize = 256;

/// Values below this are an attention mask's, and would drown all others.
constexpr float kMasked = -5e3F;

/// The error against the variance. Tensors that share only an offset are not alike.
double centred_db(std::span<const float> expected, std::span<const float> actual) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double noise = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    if (std::isfinite(wanted) ? std::max(expected[i], actual[i]) > kMasked || std::isnan(actual[i])
                              : std::isfinite(actual[i])) {
      count += 1;
      sum += wanted;
      squares += wanted * wanted;
      noise += (wanted - actual[i]) * (wanted - actual[i]);
    }
  }
  // Too few values have no variance to speak of.
  constexpr double kFewestForVariance = 4;
  const double signal = count < kFewestForVariance ? squares : squares - sum * sum / count;
  return !std::isfinite(noise) ? kBrokenDb
                               : (noise == 0 ? kExactDb : ratio_db(std::max(signal, 0.0), noise));
}

std::vector<int64_t> sketch_places(int64_t size) {
  std::vector<int64_t> places(std::min(size, kSketchSize));
  std::mt19937_64 random(0);
  for (size_t i = 0; i < places.size(); ++i) {
    places[i] =
        static_cast<int64_t>(size <= kSketchSize ? i : random() % static_cast<uint64_t>(size));
  }
  return places;
}

std::vector<float> sketch_of(const Tensor& values, const AxisMap& axes,
                             const std::vector<int64_t>& places) {
  std::vector<float> samples;
  for (const int64_t place : places) {
    samples.push_back(values.values<float>()[axes.source_of(place, values.shape())]);
  }
  return samples;
}

/// The factors by which `actual` is `expected`, along one axis or, with kNone, all alike. Absent if
/// they are all near 1, since they would then only hide rounding.
Tensor fit_scales(const Tensor& expected, const Tensor& actual, size_t axis) {
  constexpr double kLeastScale = 1e-6;
  constexpr double kNotableOctaves = 0.03;
  const auto channels = static_cast<size_t>(axis == kNone ? 1 : actual.shape()[axis]);
  const auto run =
      static_cast<size_t>(axis == kNone ? actual.size() : strides_of(actual.shape())[axis]);
  std::vector<double> products(channels);
  std::vector<double> squares(channels);
  const std::span<const float> a = expected.values<float>();
  const std::span<const float> b = actual.values<float>();
  for (size_t begin = 0; begin < a.size(); begin += run) {
    const size_t channel = begin / run % channels;
    for (size_t i = begin; i < begin + run; ++i) {
      products[channel] += double{a[i]} * b[i];
      squares[channel] += double{a[i]} * a[i];
    }
  }
  std::vector<float> scales(channels, 1);
  double octaves = 0;
  double energy = 0;
  for (size_t c = 0; c < channels; ++c) {
    if (const double scale = products[c] / squares[c];
        scale > kLeastScale && scale < 1 / kLeastScale) {
      scales[c] = static_cast<float>(scale);
      octaves += squares[c] * std::abs(std::log2(scale));
      energy += squares[c];
    }
  }
  Shape shape(axis == kNone ? 1 : actual.rank() - axis, 1);
  shape[0] = std::ssize(scales);
  return octaves > kNotableOctaves * energy ? Tensor::of(axis == kNone ? Shape() : shape, scales)
                                            : Tensor();
}

/// The inputs, the outputs, and every float that depends on the inputs.
Recording record_data(const Graph& reference, const std::vector<bool>& is_data,
                      const Sample& sample, Workspace& workspace) {
  ValueIds wanted = reference.inputs();
  for (const Node& node : reference.nodes()) {
    std::copy_if(node.outputs.begin(), node.outputs.end(), std::back_inserter(wanted),
                 [&](ValueId id) {
                   return reference.is_output(id) ||
                          (is_data[id] && reference.value(id).dtype == DType::Float32);
                 });
  }
  std::optional<Recording> recording =
      Replayer(reference, workspace)
          .run(workspace.feed(reference, sample), value_names(reference, wanted));
  if (!recording) {
    fail(ErrorKind::Unsupported, "plumb cannot run the reference node by node on {}",
         sample.origin);
  }
  return std::move(*recording);
}

}  // namespace

Tensor Counterpart::in_model_form(const Tensor& values) const {
  const Tensor moved = axes.apply(values);
  return scales ? evaluate(make_op({"Mul"}), {moved, scales}).front() : moved;
}

ReferenceRun::ReferenceRun(const Graph& reference, const Sample& sample, Workspace& workspace)
    : by_id_(reference.values().size(), kNone) {
  const std::vector<bool> is_data = depends_on_data(reference);
  const Recording recording = record_data(reference, is_data, sample, workspace);
  // The recorded tensors that each value is, or is computed from.
  std::vector<std::vector<size_t>> origins(reference.values().size());
  const auto note = [&](ValueId id, const Node* node, const std::vector<size_t>& before) {
    const auto found = recording.find(reference.value(id).name);
    if (found != recording.end()) {
      by_id_[id] = add({found->first, node != nullptr ? node->name : "",
                        node != nullptr ? node->op->type() : "", found->second, id},
                       before);
    }
    origins[id] = by_id_[id] != kNone ? std::vector{by_id_[id]}
                                      : (is_data[id] ? before : std::vector<size_t>());
  };
  for (const ValueId id : reference.inputs()) {
    note(id, nullptr, {});
  }
  const Node* call = find_module_call(reference);
  for (const Node& node : reference.nodes()) {
    std::set<size_t> before;
    for (const ValueId id : node.inputs) {
      if (id != kNone) {
        before.insert(origins[id].begin(), origins[id].end());
      }
    }
    std::vector<size_t> last(before.begin(), before.end());
    if (&node == call) {
      last = add_module_layers(pick_recorded(reference, node.inputs, recording), node, last);
    }
    for (const ValueId id : node.outputs) {
      note(id, &node, last);
      if (&node == call && by_id_[id] != kNone) {
        name_after_submodule(tensors_[by_id_[id]]);
      }
    }
  }
}

void ReferenceRun::name_after_submodule(ReferenceTensor& output) const {
  const auto maker =
      std::find_if(tensors_.begin(), tensors_.end(), [&](const ReferenceTensor& each) {
        return each.id == kNone && each.values.shape() == output.values.shape() &&
               each.values.dtype() == output.values.dtype() &&
               std::ranges::equal(each.values.values<float>(), output.values.values<float>());
      });
  if (maker != tensors_.end()) {
    output.node = maker->node;
    output.op = maker->op;
  }
}

/// A module shows no graph, so each tensor is taken to follow from the one before.
std::vector<size_t> ReferenceRun::add_module_layers(const Tensors& inputs, const Node& call,
                                                    std::vector<size_t> last) {
  for (ModuleTensor& each : record_module(call, inputs)) {
    if (!each.layer.empty() && is_float(each.values.dtype())) {
      last = {add({std::move(each.name), std::move(each.layer), std::move(each.type),
                   each.values.converted(DType::Float32)},
                  last)};
    }
  }
  return last;
}

size_t ReferenceRun::add(ReferenceTensor tensor, const std::vector<size_t>& predecessors) {
  for (const size_t before : predecessors) {
    tensors_[before].successors.push_back(tensors_.size());
  }
  by_name_.emplace(tensor.name, tensors_.size());
  tensors_.push_back(std::move(tensor));
  return tensors_.size() - 1;
}

size_t ReferenceRun::position_of(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? kNone : found->second;
}

std::vector<Counterpart> ReferenceRun::lookalikes(const Tensor& values) {
  const std::vector<int64_t> places = sketch_places(values.size());
  const auto [entry, is_new] = sketches_.try_emplace(values.shape());
  for (size_t position = 0; is_new && position < tensors_.size(); ++position) {
    const Tensor& other = tensors_[position].values;
    if (other.size() == values.size() && other.dtype() == DType::Float32) {
      for (const AxisMap& axes : axis_maps(other.shape(), values.shape())) {
        entry->second.push_back({{position, axes}, sketch_of(other, axes, places)});
      }
    }
  }
  const std::vector<float> own = sketch_of(values, {}, places);
  std::vector<Counterpart> found;
  for (const Sketch& sketch : entry->second) {
    if (const double db = centred_db(sketch.samples, own); db > 0) {
      found.push_back(sketch.counterpart);
      found.back().db = db;
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Counterpart& a, const Counterpart& b) { return a.db > b.db; });
  return found;
}

double ReferenceRun::db_of(const Tensor& values, const Counterpart& counterpart) const {
  const Tensor expected =
      counterpart.axes.apply(tensors_[counterpart.position].values).converted(DType::Float32);
  if (expected.shape() != values.shape()) {
    return kBrokenDb;
  }
  // In the reference's own scale, or else a channel that has been lost would hardly count.
  const Tensor actual = counterpart.scales
                            ? evaluate(make_op({"Div"}), {values, counterpart.scales}).front()
                            : values.converted(DType::Float32);
  return centred_db(expected.values<float>(), actual.values<float>());
}

Counterpart ReferenceRun::compare(const Tensor& values, size_t position, bool fits_scales) const {
  constexpr int64_t kFewestInChannel = 8;
  const Tensor& other = tensors_[position].values;
  Counterpart best{.position = position, .db = kBrokenDb};
  bool is_first = true;
  const auto consider = [&](Counterpart each) {
    each.db = db_of(values, each);
    if (std::exchange(is_first, false) || each.db > best.db + 1) {
      best = std::move(each);
    }
  };
  for (const AxisMap& axes : axis_maps(other.shape(), values.shape())) {
    if (!fits_scales) {
      consider({position, axes});
      continue;
    }
    const Tensor expected = axes.apply(other);
    for (const size_t axis : std::set{kNone, size_t{1}, values.rank() - 1}) {
      const bool is_fit =
          axis == kNone ||
          (axis < values.rank() && values.size() >= kFewestInChannel * values.shape()[axis]);
      if (const Tensor scales = is_fit ? fit_scales(expected, values, axis) : Tensor()) {
        consider({position, axes, scales});
      }
    }
  }
  return best;
}

std::vector<size_t> ReferenceRun::followers(const std::vector<size_t>& starts, size_t count,
                                            const std::function<bool(size_t)>& is_wanted) const {
  constexpr size_t kFarthest = 200;
  std::vector<size_t> queue = starts;
  std::set<size_t> seen(starts.begin(), starts.end());
  std::vector<size_t> found;
  for (size_t i = 0; i < std::min(queue.size(), kFarthest) && found.size() < count; ++i) {
    for (const size_t next : tensors_[queue[i]].successors) {
      if (seen.insert(next).second) {
        queue.push_back(next);
        if (found.size() < count && is_wanted(next)) {
          found.push_back(next);
        }
      }
    }
  }
  return found;
}

}  // namespace plumb
