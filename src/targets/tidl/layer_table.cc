#include "targets/tidl/layer_table.h"

#include <cmath>
#include <map>
#include <set>

#include "graph/data_flow.h"
#include "measure/channels.h"
#include "ops/shape_walk.h"
#include "passes/simplify.h"
#include "quantize/plan.h"
#include "targets/tidl/wide_layers.h"

namespace plumb::tidl {
namespace {

struct Totals {
  double power = 0;
  double noise = 0;
  double size = 0;
  double error = 0;
  double max_error = 0;

  double db() const { return 10 * std::log10(power / noise); }
};

/// `peaks` has one entry, or one for each slice along `axis`.
Totals round_and_total(const Tensor& weights, size_t axis, const std::vector<float>& peaks,
                       const Scheme& scheme) {
  const std::span<const float> values = weights.values<float>();
  const auto run = static_cast<size_t>(strides_of(weights.shape())[axis]);
  std::vector<QuantParams> all_params;
  for (const float peak : peaks) {
    all_params.push_back(weight_params(peak, scheme.weight_bits, scheme));
  }
  Totals totals;
  for (size_t i = 0; i < values.size(); ++i) {
    const QuantParams& params = all_params[i / run % all_params.size()];
    const double weight = values[i];
    const double level =
        std::clamp<double>(std::round(weight / params.scale), params.least, params.most);
    const double error = std::abs(level * params.scale - weight);
    totals.power += weight * weight;
    totals.noise += error * error;
    totals.size += std::abs(weight);
    totals.error += error;
    totals.max_error = std::max(totals.max_error, error);
  }
  return totals;
}

std::optional<WeightError> weight_error(const Graph& graph, const Node& node,
                                        const Scheme& scheme) {
  const Tensor& given = graph.weights(node);
  if (!given || !is_float(given.dtype()) || given.rank() < 2 || given.size() == 0) {
    return std::nullopt;
  }
  const Tensor weights = given.converted(DType::Float32);
  const size_t axis = output_axis_of_weights(node, weights.rank());
  const std::vector<float> peaks = peaks_along(weights, axis);
  const float peak = *std::max_element(peaks.begin(), peaks.end());
  // A Caffe network that is only being described may have zeros for weights.
  if (peak == 0 || !std::isfinite(peak)) {
    return std::nullopt;
  }
  const Totals totals = round_and_total(weights, axis, {peak}, scheme);
  const auto count = static_cast<double>(weights.size());
  return WeightError{.bits = scheme.weight_bits,
                     .step = weight_params(peak, scheme.weight_bits, scheme).scale,
                     .peak = peak,
                     .mean_size = totals.size / count,
                     .mean_error = totals.error / count,
                     .max_error = totals.max_error,
                     .sqnr_db = totals.db(),
                     .per_channel_sqnr_db = round_and_total(weights, axis, peaks, scheme).db()};
}

std::string kind_of(const Node& node, size_t rank) {
  static const std::map<std::string, std::string> kinds = {{"Conv", "Convolution"},
                                                           {"ConvTranspose", "Deconvolution"},
                                                           {"Gemm", "InnerProduct"},
                                                           {"MatMul", "InnerProduct"},
                                                           {"BatchNormalization", "BatchNorm"},
                                                           {"Add", "EltWise"},
                                                           {"Mul", "EltWise"},
                                                           {"Transpose", "Permute"}};
  const std::string& type = node.op->type();
  if (type.ends_with("Pool")) {
    return "Pooling";
  }
  if (type == "Reshape" && rank == 2) {
    return "Flatten";
  }
  return kinds.contains(type) ? kinds.at(type) : type;
}

bool is_rectifier(const Node& node) {
  const Activation activation = node.op->traits().activation;
  return activation == Activation::Clamp || activation == Activation::Leaky;
}

class TableMaker {
 public:
  TableMaker(const Graph& as_read, std::vector<Operand> inputs, const Scheme& scheme)
      : graph_(simplify(as_read)),
        walk_(graph_, std::move(inputs)),
        scheme_(scheme),
        is_data_(depends_on_data(graph_)),
        row_of_(graph_.values().size(), kNone) {
    for (const Node& node : as_read.nodes()) {
      if (node.op->is("BatchNormalization")) {
        norms_.insert(node.sources.begin(), node.sources.end());
      }
    }
  }

  std::vector<TableRow> make() && {
    for (const ValueId input : graph_.inputs()) {
      row_of_[input] = rows_.size();
      rows_.push_back(
          {.kind = "Data", .output = device_name(graph_, input), .shape = shape_of(input)});
    }
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      if (is_data_[graph_.node(id).outputs.front()]) {
        add(id);
      }
    }
    for (const ValueId output : graph_.outputs()) {
      if (row_of_[output] != kNone) {
        rows_.push_back(
            {.kind = "Data", .output = device_name(graph_, output), .inputs = {row_of_[output]}});
      }
    }
    return std::move(rows_);
  }

 private:
  std::optional<Shape> shape_of(ValueId id) const {
    return walk_[id] ? std::optional(walk_[id].shape) : std::nullopt;
  }
  int64_t elements_of(ValueId id) const { return walk_[id] ? element_count(walk_[id].shape) : 0; }

  int64_t macs_of(NodeId id, const std::string& kind) const {
    const Node& node = graph_.node(id);
    const int64_t elements = elements_of(node.outputs.front());
    if (kind == "Pooling") {
      const auto* window =
          std::get_if<std::vector<int64_t>>(node.op->spec().attributes.find("kernel_shape"));
      return window != nullptr && elements > 0 ? elements * element_count(*window)
                                               : elements_of(node.inputs.front());
    }
    if (kind == "Flatten" || kind == "Concat" || kind == "BatchNorm" || is_rectifier(node)) {
      return elements;
    }
    const auto is_norm = [&](const std::string& name) { return norms_.contains(name); };
    const bool has_norm = std::any_of(node.sources.begin(), node.sources.end(), is_norm);
    return walk_.outcome(id).macs + (is_layer(node) && has_norm ? elements : 0);
  }

  std::vector<size_t> rows_read_by(const Node& node) const {
    std::vector<size_t> rows;
    for (const ValueId input : node.inputs) {
      if (input != kNone && row_of_[input] != kNone) {
        rows.push_back(row_of_[input]);
      }
    }
    return rows;
  }

  /// Whether TIDL folds the node into the layer whose result only it reads.
  bool is_folded(const Node& node, const std::vector<size_t>& read) const {
    const auto is_shared = [&](ValueId id) {
      return id != kNone && row_of_[id] != kNone && graph_.sole_consumer(id) == kNone;
    };
    if (read.size() != 1 || std::any_of(node.inputs.begin(), node.inputs.end(), is_shared)) {
      return false;
    }
    const std::string& kind = rows_[read.front()].kind;
    const bool has_weights = kind.ends_with("onvolution") || kind == "InnerProduct";
    return (is_rectifier(node) && (has_weights || kind == "EltWise" || kind == "BatchNorm")) ||
           (node.op->is("Add") && has_weights) ||
           (node.op->is("Transpose") && kind == "Convolution");
  }

  void add(NodeId id) {
    const Node& node = graph_.node(id);
    const ValueId result = node.outputs.front();
    const std::string kind = kind_of(node, walk_[result].rank());
    const std::vector<size_t> read = rows_read_by(node);
    const bool folds = is_folded(node, read);
    // An importer may have made several nodes of one layer.
    const std::string& source = node.sources.empty() ? node.name : node.sources.front();
    const auto [entry, is_new] = by_source_.emplace(source, folds ? read.front() : rows_.size());
    const size_t index = entry->second;
    if (index == rows_.size()) {
      rows_.push_back({.kind = kind, .node = source});
    }
    TableRow& row = rows_[index];
    if (!is_new && (is_layer(node) || node.op->is("NonMaxSuppression"))) {
      row.kind = is_layer(node) ? kind : "DetectionOutput";
    }
    for (const size_t input : read) {
      if (input != index &&
          (is_new || std::count(row.inputs.begin(), row.inputs.end(), input) == 0)) {
        row.inputs.push_back(input);
      }
    }
    row.output = device_name(graph_, result);
    row.shape = folds && node.op->is("Transpose") ? row.shape : shape_of(result);
    row.macs = row.kind == "DetectionOutput" ? 0 : row.macs + macs_of(id, kind);
    row.weights = row.weights ? row.weights : weight_error(graph_, node, scheme_);
    for (const ValueId output : node.outputs) {
      row_of_[output] = index;
    }
  }

  Graph graph_;
  ShapeWalk walk_;
  const Scheme& scheme_;
  std::vector<bool> is_data_;
  std::vector<size_t> row_of_;  // by value
  std::set<std::string> norms_;
  std::map<std::string, size_t> by_source_;
  std::vector<TableRow> rows_;
};

}  // namespace

std::vector<TableRow> layer_table(const Graph& graph, std::vector<Operand> inputs,
                                  const Scheme& scheme) {
  return TableMaker(graph, std::move(inputs), scheme).make();
}

}  // namespace plumb::tidl
