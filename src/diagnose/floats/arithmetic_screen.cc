#include "diagnose/floats/arithmetic_screen.h"

#include <numeric>

#include <algorithm>
#include <cmath>

#include "diagnose/remedies/inner_peak.h"
#include "measure/in_parallel.h"
#include "ops/half_arithmetic.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/softmax.h"
#include "ops/op_reader.h"
#include "precision/arithmetic.h"

namespace plumb {
namespace {

/// A little under float16's limit, since the values were measured with other roundings.
constexpr double kNearHalfLimit = 60000;

/// Flushing the subnormals of a bell-shaped tensor with this RMS leaves it about 50 dB.
constexpr double kFaintRms = 0x1p-9;

/// A divisor or variance under this may owe 1% of its size to a flushed epsilon or flushed squares.
constexpr double kSmallDivisor = 0x1p-10;

/// A flushed value that is multiplied by this many times a result's RMS is an error of 30 dB.
constexpr double kHarmfulGain = 512;

/// A sum with 1, as in Softplus, is off by up to 2^-11, which is over 1% of a smaller result.
constexpr double kFaintBesideOne = 0x1p-5;

/// A longer row of a Softmax can lose over 6% of its sum to flushed terms.
constexpr int64_t kLongestSoftmax = 1024;

/// An estimated loss of this share of a result is 50 dB, which leaves room for a poor estimate.
constexpr double kHarmfulShare = 0.003;

constexpr auto kFlushLimit = static_cast<float>(kSmallestNormalHalf);

bool has_subnormals(const Range& range) {
  return range.smallest() < kSmallestNormalHalf;
}

bool is_faint(const Range& range) {
  return has_subnormals(range) && range.root_mean_square() < kFaintRms;
}

/// Those are judged by their absolute error, so they may be faint unless a later node magnifies
/// them.
bool holds_probabilities(const Graph& graph, ValueId id) {
  const NodeId producer = graph.producer(id);
  if (producer == kNone) {
    return false;
  }
  const Node& node = graph.node(producer);
  return node.op->is_any({"Sigmoid", "Softmax"}) ||
         (node.op->traits().moves_data() && holds_probabilities(graph, node.inputs.front()));
}

/// How a normalization groups the elements of its input.
struct NormRows {
  int64_t length = 0;  ///< Of the consecutive elements that share their statistics.
  bool is_centred = true;
  int addends = 1;  ///< The number of inputs whose sum is normalized.
};

/// Axes of one element do not count.
bool normalizes_last_axis(const Op& op, const Shape& shape) {
  const size_t axis = resolve_axis(op.attribute<int64_t>("axis", -1), shape.size());
  return element_count(nn::axes_from(shape, axis)) == shape[axis];
}

/// Nothing for an operator that does not normalize consecutive elements.
std::optional<NormRows> norm_rows_of(const Op& op, const Shape& shape) {
  if (op.is_any({"LayerNormalization", "InstanceNormalization", "GroupNormalization"})) {
    return NormRows{normalized_length(op, shape)};
  }
  if (op.is_any({"RMSNormalization", "SimplifiedLayerNormalization"}) ||
      (op.is("LpNormalization") && normalizes_last_axis(op, shape))) {
    return NormRows{normalized_length(op, shape), false};
  }
  if (op.type().starts_with("Skip") && op.traits().normalizes) {
    return NormRows{normalized_length(op, shape), op.type() == "SkipLayerNormalization", 2};
  }
  return std::nullopt;
}

/// Whether a row's sums are near the limit, or its variance is near zero. A whole tensor's range
/// cannot tell: one token among hundreds is enough.
bool is_risky_row(std::span<const float> row, const NormRows& rows) {
  const auto length = static_cast<double>(row.size());
  const double sum = std::reduce(row.begin(), row.end(), 0.0);
  const double squares = summarize(row.data(), row.size()).sum_of_squares;
  const double spread = rows.is_centred ? squares - sum * sum / length : squares;
  const double sums = rows.is_centred ? std::abs(sum) : std::sqrt(length * squares);
  return std::max(spread * rows.addends, sums) * rows.addends > kNearHalfLimit ||
         spread < kSmallDivisor * length;
}

/// One node of one run, judged by the ranges of what it read and wrote.
class NodeScreen {
 public:
  /// `loss` is the node's `estimate_loss`.
  NodeScreen(const Graph& graph, const Node& node, const ScreenedTensors& tensors, HalfLoss loss)
      : graph_(graph), node_(node), op_(*node.op), tensors_(tensors), loss_(loss) {}

  bool is_suspect() const {
    return ((is_faint(result()) || loses_much()) &&
            !holds_probabilities(graph_, node_.outputs.front())) ||
           magnifies_subnormals() ||
           (has_intermediates(op_) && (is_unobserved(0) || has_risky_intermediates()));
  }

 private:
  const Range& input(size_t position) const {
    return tensors_.facts_of(node_.input(position)).latest;
  }
  const Range& result() const { return tensors_.facts_of(node_.outputs.front()).latest; }
  const Shape& input_shape() const { return tensors_.facts_of(node_.input(0)).shape; }

  /// The inputs of a body are not shown to observers.
  bool is_unobserved(size_t position) const { return !input(position).has_finite(); }

  bool loses_much() const {
    return result().peak() > 0 && loss_.rms > kHarmfulShare * result().root_mean_square();
  }

  bool multiplies() const {
    return op_.traits().layer || op_.is_any({"Mul", "PRelu", "Einsum"}) ||
           op_.type().starts_with("Fused");
  }

  bool is_large_factor(const Range& factor) const {
    return factor.peak() > kHarmfulGain * result().root_mean_square() && result().peak() > 0;
  }

  bool is_small_divisor(size_t position) const {
    if (is_unobserved(position)) {
      return true;
    }
    return graph_.constant(node_.input(position)) ? has_subnormals(input(position))
                                                  : input(position).smallest() < kSmallDivisor;
  }

  bool magnifies_subnormals() const {
    if (multiplies()) {
      const auto matters = [&](const Range& factor, const Range& other) {
        return is_faint(factor) || (has_subnormals(factor) && is_large_factor(other));
      };
      return matters(input(0), input(1)) || matters(input(1), input(0));
    }
    if (op_.is_any({"Log", "Sqrt", "Reciprocal"}) || (op_.is("Pow") && input(1).min() < 1)) {
      return is_small_divisor(0);
    }
    if (op_.is("Div")) {
      return is_small_divisor(1);
    }
    if (op_.traits().role == Role::Selects) {
      return is_faint(input(0));
    }
    const bool jumps = op_.is_any({"Sign", "Ceil", "Floor"}) ||
                       graph_.value(node_.outputs.front()).dtype == DType::Bool;
    return jumps && (has_subnormals(input(0)) || has_subnormals(input(1)));
  }

  double terms() const {
    return pooled_length(op_, input_shape(), tensors_.facts_of(node_.outputs.front()).shape);
  }

  bool is_risky_sum(double least, double most) const {
    return most > kNearHalfLimit || least < kSmallDivisor * terms();
  }

  /// Nothing for an operator that is neither a pool nor a reduction.
  std::optional<bool> has_risky_reduction() const {
    if (op_.is_any({"AveragePool", "GlobalAveragePool", "ReduceMean"})) {
      return result().peak() * terms() > kNearHalfLimit;
    }
    if (op_.is_any({"LpPool", "GlobalLpPool", "ReduceL2", "ReduceSumSquare"})) {
      const auto power =
          static_cast<double>(op_.is("ReduceSumSquare") ? 1 : op_.attribute<int64_t>("p", 2));
      return is_risky_sum(std::pow(result().smallest(), power), std::pow(result().peak(), power));
    }
    if (op_.is_any({"ReduceLogSum", "ReduceLogSumExp"})) {
      return is_risky_sum(std::exp(result().min()), std::exp(result().max()));
    }
    if (const auto* softmax = dynamic_cast<const Softmax*>(&op_)) {
      // The subnormal probabilities of a row hold all that its sum can lose.
      const int64_t length = softmax->rows(input_shape()).length;
      const double tail =
          tensors_.loss_of(node_.outputs.front()).mean * static_cast<double>(length);
      return length > kLongestSoftmax || tail > kHarmfulShare;
    }
    if (const auto* log_softmax = dynamic_cast<const SoftmaxOrLog*>(&op_)) {
      return static_cast<double>(log_softmax->rows(input_shape()).length) > kNearHalfLimit;
    }
    return std::nullopt;
  }

  bool has_risky_activation() const {
    if (op_.is_any({"Softplus", "Mish"}) && std::exp(input(0).max()) > kNearHalfLimit) {
      return true;
    }
    // A Softplus often gives a variance or a step, whose small values count as much as its large
    // ones. In a Mish they do not.
    const NodeId reader = graph_.sole_consumer(node_.outputs.front());
    return op_.is("Softplus") && (reader == kNone || !graph_.node(reader).op->is("Tanh")) &&
           result().min() < kFaintBesideOne;
  }

  bool has_risky_intermediates() const {
    if (const std::optional<bool> is_risky = has_risky_reduction()) {
      return *is_risky;
    }
    if (op_.traits().activation != Activation::None || op_.type().ends_with("Gelu")) {
      return has_risky_activation();
    }
    if (op_.is_any({"Sum", "Mean"}) || op_.type() == "RotaryEmbedding") {
      double bound = 0;
      for (size_t i = 0; i < node_.inputs.size(); ++i) {
        bound += input(i).peak();
      }
      return bound > kNearHalfLimit;
    }
    if (op_.is("BatchNormalization") && op_.output_count() == 1) {
      return is_large_factor(input(0));
    }
    // Rows were screened when they were computed. Of any other operator, such as Attention, LSTM or
    // NonMaxSuppression, these ranges say too little.
    return !multiplies() && !norm_rows_of(op_, input_shape());
  }

  const Graph& graph_;
  const Node& node_;
  const Op& op_;
  const ScreenedTensors& tensors_;
  HalfLoss loss_;
};

}  // namespace

std::unique_ptr<SampleObserver> ArithmeticScreen::fork() {
  auto fork = std::make_unique<ArithmeticScreen>();
  fork->parent_ = this;
  fork->has_suspect_ = has_suspect_;
  return fork;
}

/// The parent also keeps the constants' figures, so that weights are measured only once.
void ArithmeticScreen::hand_in() {
  parent_->ranges_.take(ranges_);
  parent_->given_.merge(given_);
  has_suspect_ = parent_->has_suspect_ = parent_->has_suspect_ || has_suspect_;
}

/// Takes in a float16 constant or input.
const TensorFacts& ArithmeticScreen::measure_given(const std::string& name, const Tensor& tensor) {
  const HalfSummary summary = summarize(tensor.values<Float16>(), kFlushLimit, *pool_);
  Given& given =
      given_[name] = {{.shape = tensor.shape()}, flushing_loss(summary.small, tensor.size())};
  given.facts.latest.add(summary.values, tensor.size());
  return given.facts;
}

const ArithmeticScreen::Given* ArithmeticScreen::find_given(const std::string& name) const {
  if (const auto found = given_.find(name); found != given_.end()) {
    return &found->second;
  }
  return parent_ == nullptr ? nullptr : parent_->find_given(name);
}

const TensorFacts& ArithmeticScreen::facts_of(const Graph& graph, ValueId id) {
  static const TensorFacts absent;
  if (id == kNone) {
    return absent;
  }
  const Value& value = graph.value(id);
  if (&graph != outermost_ && !value.constant && graph.producer(id) == kNone) {
    return absent;
  }
  if (const Given* given = find_given(value.name)) {
    return given->facts;
  }
  return value.constant.dtype() == DType::Float16 ? measure_given(value.name, value.constant)
                                                  : ranges_[value];
}

HalfLoss ArithmeticScreen::loss_of(const Graph& graph, ValueId id) {
  if (!facts_of(graph, id).latest.has_finite()) {
    return {};
  }
  const std::string& name = graph.value(id).name;
  const Given* given = find_given(name);
  return given != nullptr ? given->loss : losses_[name];
}

void ArithmeticScreen::screen_for_norms(const Graph& graph, ValueId id, const Observed& tensor) {
  for (const NodeId reader : graph.consumers(id)) {
    const Node& node = graph.node(reader);
    const bool is_data =
        node.input(0) == id || (node.input(1) == id && node.op->type().starts_with("Skip"));
    if (!is_data || !node.op->traits().normalizes || tensor.stored.size() == 0) {
      continue;
    }
    const std::optional<NormRows> rows = norm_rows_of(*node.op, tensor.shape());
    if (!rows) {
      continue;
    }
    const Tensor dense =
        tensor.reordered(nn::counting(0, tensor.order.size())).converted(DType::Float32);
    const std::span<const float> values = dense.values<float>();
    for (int64_t first = 0; first < dense.size() && !has_suspect_; first += rows->length) {
      has_suspect_ = is_risky_row(values.subspan(first, rows->length), *rows);
    }
  }
}

void ArithmeticScreen::before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) {
  ranges_.before_run(graph, inputs, pool);
  pool_ = &pool;
  outermost_ = &graph;
  for (size_t i = 0; i < inputs.size() && !has_suspect_; ++i) {
    if (inputs[i].dtype() == DType::Float16) {
      const ValueId id = graph.inputs()[i];
      has_suspect_ = is_faint(measure_given(graph.value(id).name, inputs[i]).latest);
      screen_for_norms(graph, id, {inputs[i], nn::counting(0, inputs[i].rank())});
    }
  }
}

void ArithmeticScreen::after_node(const Graph& graph, const Node& node,
                                  std::span<Observed> results) {
  ranges_.after_node(graph, node, results);
  if (has_suspect_) {
    return;
  }
  ScreenedTensors tensors;
  tensors.facts_of = std::bind_front(&ArithmeticScreen::facts_of, this, std::cref(graph));
  tensors.loss_of = std::bind_front(&ArithmeticScreen::loss_of, this, std::cref(graph));
  const HalfLoss loss = estimate_loss(graph, node, tensors);
  for (size_t i = 0; i < results.size(); ++i) {
    if (const Value& value = graph.value(node.outputs[i]); value.dtype == DType::Float16) {
      const Tensor& stored = results[i].stored;
      const HalfLoss flushed =
          has_subnormals(ranges_[value].latest)
              ? flushing_loss(sum_below(stored.values<float>(), kFlushLimit, *pool_), stored.size())
              : HalfLoss();
      // A layer's estimate is judged and not passed on, or its caution would compound with depth.
      losses_[value.name] = larger_of(flushed, node.op->traits().layer ? HalfLoss() : loss);
    }
  }
  has_suspect_ =
      depends_on_arithmetic(graph, node) && NodeScreen(graph, node, tensors, loss).is_suspect();
  for (size_t i = 0; i < results.size() && !has_suspect_; ++i) {
    if (graph.value(node.outputs[i]).dtype == DType::Float16) {
      screen_for_norms(graph, node.outputs[i], results[i]);
    }
  }
}

}  // namespace plumb
