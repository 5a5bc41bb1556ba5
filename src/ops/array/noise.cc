#include "ops/array/noise.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "graph/rewrite.h"
#include "ops/array/family.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

/// SplitMix64's finalizer: neighbouring numbers give unrelated bits.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58'476D'1CE4'E5B9;
  bits = (bits ^ (bits >> 27U)) * 0x94D0'49BB'1331'11EB;
  return bits ^ (bits >> 31U);
}

uint64_t read_stream(OpReader& reader) {
  uint64_t stream = mixed(std::bit_cast<uint32_t>(reader.get("seed", 0.0F)));
  for (const char letter : reader.get<std::string>(kNoiseStream, "")) {
    stream = mixed(stream + static_cast<unsigned char>(letter));
  }
  return stream;
}

class Noise final : public PlainOp {
 public:
  explicit Noise(OpReader& reader)
      : PlainOp(reader.spec()),
        is_normal_(type().starts_with("RandomNormal")),
        stream_(read_stream(reader)),
        offset_(reader.get(is_normal_ ? "mean" : "low", 0.0F)),
        scale_(is_normal_ ? reader.get("scale", 1.0F) : reader.get("high", 1.0F) - offset_) {
    if (!type().ends_with("Like")) {
      shape_ = reader.require<std::vector<int64_t>>("shape");
      dtype_ = DType::Float32;
    }
    if (const auto code = reader.find<int64_t>("dtype")) {
      dtype_ = dtype_from_onnx(*code);
    }
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const DType dtype = dtype_.value_or(inputs[0]);
    if (!is_float(dtype)) {
      fail(ErrorKind::Malformed, "it draws floats, not {}; give it the attribute 'dtype'",
           name_of(dtype));
    }
    return {dtype};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {shape_.value_or(inputs[0].shape)};
  }

  void evaluate(Inputs /*inputs*/, Outputs outputs) const override { fill(outputs[0], 0); }

  /// Each `round` gives other numbers.
  void fill(Tensor& result, uint64_t round) const {
    const uint64_t stream = stream_ + mixed(round);
    if (result.dtype() == DType::Float64) {
      draw(result.mutable_values<double>(), stream);
    } else {
      draw(result.mutable_values<float>(), stream);
    }
  }

 private:
  template <typename T>
  void draw(std::span<T> values, uint64_t stream) const {
    for (size_t i = 0; i < values.size(); ++i) {
      const double unit = is_normal_ ? normal(stream, i) : uniform(stream, i);
      values[i] = static_cast<T>(offset_ + scale_ * unit);
    }
  }

  /// Strictly between 0 and 1, even as a float32.
  static double uniform(uint64_t stream, uint64_t index) {
    constexpr uint64_t kStep = 0x9E37'79B9'7F4A'7C15;
    constexpr unsigned kBits = 23;
    const uint64_t level = mixed(stream + (index + 1) * kStep) >> (64 - kBits);
    return (static_cast<double>(level) + 0.5) / (1U << kBits);
  }

  /// By the Box-Muller transform.
  static double normal(uint64_t stream, uint64_t index) {
    return std::sqrt(-2 * std::log(uniform(stream, 2 * index))) *
           std::cos(2 * std::numbers::pi * uniform(stream, 2 * index + 1));
  }

  bool is_normal_;
  uint64_t stream_;
  double offset_;
  double scale_;
  std::optional<Shape> shape_;
  std::optional<DType> dtype_;
};

uint64_t made_up_round() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

/// It is dynamic so that no plan takes its result for a constant.
class FreshNoise final : public DynamicOp {
 public:
  explicit FreshNoise(std::shared_ptr<const Noise> noise)
      : DynamicOp(noise->spec()),
        noise_(std::move(noise)),
        next_round_(spec().attributes.find("seed") != nullptr ? 0 : made_up_round()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    return noise_->output_types(inputs);
  }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    const std::vector<DType> types = {inputs[0].dtype()};
    const std::vector<Operand> operands = {{inputs[0].dtype(), inputs[0].shape()}};
    const DType dtype = carrier_of(output_types(types).front());
    const Shape shape = noise_->output_shapes(operands).front();
    require_within(runner.limits(), dtype, shape);
    Tensor result = Tensor::uninitialized(dtype, shape);
    noise_->fill(result, next_round_++);
    return {result};
  }

 private:
  std::shared_ptr<const Noise> noise_;
  mutable std::atomic<uint64_t> next_round_;
};

}  // namespace

bool draws_noise(const OpSpec& spec) {
  return spec.domain.empty() &&
         (spec.type.starts_with("RandomNormal") || spec.type.starts_with("RandomUniform"));
}

Graph with_fresh_noise(Graph graph) {
  std::optional<Rewrite> rewrite;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    if (auto noise = std::dynamic_pointer_cast<const Noise>(graph.node(id).op)) {
      Node node = graph.node(id);
      node.op = std::make_shared<FreshNoise>(std::move(noise));
      (rewrite ? *rewrite : rewrite.emplace(graph)).replace({id}, {std::move(node)});
    }
  }
  return rewrite ? std::move(*rewrite).finish() : std::move(graph);
}

void require_no_noise(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (draws_noise(node.op->spec())) {
      fail(ErrorKind::Unsupported,
           "{} draws random numbers, and another runtime draws other ones, so the two cannot be "
           "compared. Make its result an input, by <<plumb convert>> with <<from {}>>",
           describe(node), graph.value(node.outputs.front()).name);
    }
  }
}

void add_noise_ops(OpList& list) {
  list.add<Noise>("RandomNormal", {0, 0});
  list.add<Noise>("RandomUniform", {0, 0});
  list.add<Noise>("RandomNormalLike");
  list.add<Noise>("RandomUniformLike");
}

}  // namespace plumb
