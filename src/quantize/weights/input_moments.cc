#include "quantize/weights/input_moments.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/nn/conv.h"

namespace plumb {
namespace {

/// The work grows with the square of these. Narrow weights repay it, since their error dominates.
constexpr Eigen::Index kBlockFor8Bits = 192;
constexpr Eigen::Index kBlockForFewerBits = 1152;
constexpr Eigen::Index kBlockForWeightsOnly = 2048;
constexpr Eigen::Index kLeastBlock = 16;
constexpr Eigen::Index kMostProductBytes = Eigen::Index{256} << 20U;

/// The rows from which a block's covariances are estimated: so many for each of its terms, within
/// these bounds.
constexpr int64_t kRowsPerTerm = 8;
constexpr int64_t kFewestRows = 512;
constexpr int64_t kMostRows = 4096;
constexpr Eigen::Index kPendingRows = 64;

/// For each axis of the value, how far apart its elements lie.
Shape strides_by_axis(const Observed& value) {
  const Shape stored = strides_of(value.stored.shape());
  Shape strides(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    strides[static_cast<size_t>(value.order[i])] = stored[i];
  }
  return strides;
}

/// Where the element at a row-major `place` among some axes lies.
int64_t offset_of(int64_t place, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); axis-- > 0; place /= sizes[axis]) {
    offset += place % sizes[axis] * strides[axis];
  }
  return offset;
}

}  // namespace

bool InputMoments::suits(const Graph& graph, const WeightedLayer& layer) {
  const Op& op = *graph.node(layer.node).op;
  return op.is("Conv") || (op.is_any({"Gemm", "MatMul"}) && weights_of(graph, layer).rank() == 2 &&
                           op.attribute<int64_t>("transA", 0) == 0);
}

InputMoments::InputMoments(const Graph& graph, const WeightedLayer& layer, Eigen::Index block_size,
                           size_t sample_count)
    : op_(graph.node(layer.node).op),
      shape_(graph, layer),
      // Whole channels, unless a single one is too large.
      block_size_(std::min(shape_.taps > 2 * block_size
                               ? block_size
                               : std::max<Eigen::Index>(block_size / shape_.taps, 1) * shape_.taps,
                           shape_.terms())),
      rows_per_sample_(std::clamp(kRowsPerTerm * block_size_, kFewestRows, kMostRows) /
                           static_cast<int64_t>(sample_count) +
                       1),
      reserved_(reserve_floats(shape_.groups * shape_.terms() * (block_size_ + kPendingRows))),
      sums_(Eigen::VectorXf::Zero(shape_.groups * shape_.terms())) {
  for (Eigen::Index i = 0; i < shape_.groups * block_count(); ++i) {
    const Eigen::Index size =
        std::min(block_size_, shape_.terms() - i % block_count() * block_size_);
    products_.emplace_back(Eigen::MatrixXf::Zero(size, size));
  }
}

void InputMoments::add(const Observed& input) {
  if (input.stored.size() == 0) {
    return;
  }
  if (op_->is("Conv")) {
    add_windows(input);
  } else {
    add_vectors(input);
  }
}

std::vector<int64_t> InputMoments::choose_places(int64_t count) {
  // One from each of as many equal stretches, so that none is taken twice.
  const int64_t wanted = std::min(count, rows_per_sample_);
  std::vector<int64_t> places;
  for (int64_t i = 0; i < wanted; ++i) {
    const int64_t first = i * count / wanted;
    places.push_back(first + static_cast<int64_t>(random_()) % ((i + 1) * count / wanted - first));
  }
  return places;
}

void InputMoments::add_windows(const Observed& input) {
  const Shape shape = input.shape();
  const Shape strides = strides_by_axis(input);
  const Window window = dynamic_cast<const Conv&>(*op_).window(shape, shape_.stored);
  const int64_t area = volume_of(window, &WindowAxis::output);
  std::vector<WindowTap> inside;
  for (const int64_t place : choose_places(shape[0] * area)) {
    float* row = next_row();
    find_taps(window, place % area, inside);
    for (const WindowTap& tap : inside) {
      const float* pixel =
          input.stored.values<float>().data() + place / area * strides[0] +
          offset_of(tap.offset, std::span(shape).subspan(2), std::span(strides).subspan(2));
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        row[channel * shape_.taps + tap.tap] = pixel[channel * strides[1]];
      }
    }
  }
}

void InputMoments::add_vectors(const Observed& input) {
  const Shape shape = input.shape();
  const Shape strides = strides_by_axis(input);
  for (const int64_t place : choose_places(input.stored.size() / shape.back())) {
    const float* vector = input.stored.values<float>().data() +
                          offset_of(place, std::span(shape).first(shape.size() - 1), strides);
    float* row = next_row();
    for (int64_t channel = 0; channel < shape.back(); ++channel) {
      row[channel] = vector[channel * strides.back()];
    }
  }
}

float* InputMoments::next_row() {
  if (pending_count_ == kPendingRows) {
    flush();
  }
  pending_.conservativeResize(sums_.size(), kPendingRows);
  return pending_.col(pending_count_++).setZero().data();
}

void InputMoments::flush() {
  if (pending_count_ == 0) {
    return;
  }
  sums_ += pending_.leftCols(pending_count_).rowwise().sum();
  Eigen::Index first = 0;
  for (Eigen::MatrixXf& products : products_) {
    products.selfadjointView<Eigen::Lower>().rankUpdate(
        pending_.block(first, 0, products.rows(), pending_count_));
    first += products.rows();
  }
  rows_ += static_cast<double>(pending_count_);
  pending_count_ = 0;
}

void InputMoments::finish() {
  flush();
  pending_.resize(0, 0);
}

Eigen::VectorXf InputMoments::term_factors(Eigen::Index group,
                                           std::span<const float> factors) const {
  Eigen::VectorXf by_term = Eigen::VectorXf::Ones(shape_.terms());
  for (Eigen::Index term = 0; term < shape_.terms() && !factors.empty(); ++term) {
    by_term[term] = factors[static_cast<size_t>(group * shape_.channels() + term / shape_.taps)];
  }
  return by_term;
}

Eigen::MatrixXf InputMoments::means(std::span<const float> factors) const {
  Eigen::MatrixXf means = sums_.reshaped(shape_.terms(), shape_.groups) / static_cast<float>(rows_);
  for (Eigen::Index group = 0; group < shape_.groups; ++group) {
    means.col(group).array() *= term_factors(group, factors).array();
  }
  return means;
}

Eigen::MatrixXf InputMoments::products(Eigen::Index group, Eigen::Index block,
                                       std::span<const float> factors, bool is_centred) const {
  Eigen::MatrixXf products =
      products_[static_cast<size_t>(group * block_count() + block)].selfadjointView<Eigen::Lower>();
  products /= static_cast<float>(rows_);
  if (is_centred) {
    const Eigen::VectorXf mean =
        sums_.segment(group * shape_.terms() + block * block_size_, products.rows()) /
        static_cast<float>(rows_);
    products -= mean * mean.transpose();
  }
  const Eigen::VectorXf scales =
      term_factors(group, factors).segment(block * block_size_, products.rows());
  return scales.asDiagonal() * products * scales.asDiagonal();
}

Eigen::Index choose_block_size(const Graph& graph, const Layout& layout, int weight_bits) {
  Eigen::Index terms = 1;
  for (const WeightedLayer& layer : layout.layers) {
    const MatrixShape shape(graph, layer);
    terms += shape.groups * shape.terms() * std::min(shape.terms(), kBlockForFewerBits) /
             kBlockForFewerBits;
  }
  const Eigen::Index fitting = kMostProductBytes / (terms * Eigen::Index{sizeof(float)});
  return std::clamp(fitting, kLeastBlock,
                    are_narrow_weights(weight_bits) ? kBlockForFewerBits : kBlockFor8Bits);
}

Eigen::Index choose_block_size_for_weights_only(const Graph& graph, const Layout& layout) {
  const auto bytes_with = [&](Eigen::Index block_size) {
    std::map<ValueId, Eigen::Index> by_input;
    for (const WeightedLayer& layer : layout.layers) {
      const MatrixShape shape(graph, layer);
      by_input[graph.node(layer.node).inputs.front()] =
          layer.is_table ? 0 : shape.groups * shape.terms() * std::min(shape.terms(), block_size);
    }
    Eigen::Index floats = 0;
    for (const auto& [input, count] : by_input) {
      floats += count;
    }
    return floats * Eigen::Index{sizeof(float)};
  };
  Eigen::Index room = 0;
  for (const WeightedLayer& layer : layout.layers) {
    room += static_cast<Eigen::Index>(weights_of(graph, layer).byte_size());
  }
  Eigen::Index block_size = kBlockForWeightsOnly;
  while (block_size > kLeastBlock && bytes_with(block_size) > std::max(room, kMostProductBytes)) {
    block_size /= 2;
  }
  return block_size;
}

}  // namespace plumb
