#pragma once

// The operator interface. An operator is one of three kinds:
//   PlainOp      has a shape rule and an obvious evaluation;
//   CompositeOp  (ops/trace.h) is spelled out in simpler operators once shapes are known;
//   DynamicOp    learns its shapes only by running, as NonZero and Loop do.
// None of them computes on float16 or bfloat16: it is handed float32, and its result is rounded
// for it.

#include <algorithm>
#include <bitset>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "support/limits.h"
#include "tensor/tensor.h"

namespace plumb {

/// The newest version of ONNX's default domain that plumb knows.
inline constexpr int kLatestOpset = 27;

/// An operator as ONNX writes it. It is enough to make the operator again, or to export it.
struct OpSpec {
  std::string type;
  Attributes attributes;
  int opset =
      kLatestOpset;  ///< The version of `domain` that gives type and attributes their sense.
  size_t output_count = 1;
  std::string domain;                  ///< Empty for the default one.
  DType accumulator = DType::Float32;  ///< Float16 rounds a running sum after every term.
  /// Float16 makes the values inside the operator half too, and its subnormals zero.
  DType arithmetic = DType::Float32;
};

/// What an operator does with values, as far as analyses need to know.
enum class Role {
  Computes,
  Pointwise,   ///< Each result depends on one element of each input, with broadcasting.
  Rearranges,  ///< Keeps every element of its first input exactly once: Reshape, Transpose.
  Joins,       ///< Keeps every element of every input: Concat.
  Picks,       ///< Copies elements, but may drop or repeat some: Slice, Gather, Expand, Pad.
  Selects,     ///< Chooses positions by value: ArgMax, TopK, NonMaxSuppression, NonZero.
  ReadsShape,  ///< Never looks at its input's elements: Shape, Size.
};

/// A set of input positions.
class InputSet {
 public:
  InputSet() = default;
  InputSet(std::initializer_list<size_t> positions) {
    for (const size_t position : positions) {
      bits_.set(position);
    }
  }

  bool contains(size_t position) const { return position < bits_.size() && bits_[position]; }

 private:
  std::bitset<32> bits_;
};

/// Describes a convolution or matrix product of floats. Its inputs are the data, the weights and,
/// if it takes one, an optional bias. The weights need not be a constant.
struct LayerTraits {
  static constexpr size_t kWeights = 1;
  static constexpr size_t kBias = 2;

  int64_t weight_channel_axis = 0;  ///< The weights' axis of output channels; -1 is the last.
  int64_t result_channel_axis = 1;  ///< The result's axis of channels; -1 is the last.
  int64_t groups = 1;
  bool is_convolution = false;
  bool takes_bias = true;
};

/// Kinds of activation function, by what it takes to compute them on integers.
enum class Activation {
  None,
  Clamp,   ///< Relu and Clip, which a quantizer's saturation can stand for.
  Leaky,   ///< LeakyRelu and PRelu, which have another slope below zero.
  Lookup,  ///< Sigmoid, Tanh, HardSigmoid and HardSwish, for which integer runtimes keep a table.
  Other,   ///< Gelu, Elu and the rest, which integer runtimes usually compute in floats.
};

/// What analyses ask of an operator in place of comparing its name. An unsupported operator has the
/// defaults, whatever it is called.
struct Traits {
  Role role = Role::Computes;
  InputSet shape_inputs;      ///< Inputs whose elements the shape rule or the expansion reads.
  InputSet float32_inputs;    ///< Inputs that ONNX wants in float32 even in a narrow node.
  bool float32_only = false;  ///< ONNX has no narrow form of it, so lowering leaves it as it is.
  bool reads_bits = false;    ///< Handed narrow floats as they are stored, and not rounded after.
  std::optional<LayerTraits> layer;  ///< Present for Conv, ConvTranspose, Gemm and MatMul.
  Activation activation = Activation::None;
  bool normalizes = false;      ///< It divides by a statistic of its input, stored or computed.
  bool quantizes = false;       ///< QuantizeLinear, of any domain.
  bool dequantizes = false;     ///< DequantizeLinear, of any domain.
  bool is_whole_model = false;  ///< It calls a framework, and nothing is known of what runs there.

  /// Whether it copies elements without computing on them.
  bool moves_data() const {
    return role == Role::Rearranges || role == Role::Joins || role == Role::Picks;
  }
};

/// What is known of a tensor before the run.
struct Operand {
  DType dtype = DType::Undefined;
  Shape shape;
  Tensor value;  ///< Present for every input in Traits::shape_inputs, and perhaps for others.

  explicit operator bool() const { return dtype != DType::Undefined; }
  size_t rank() const { return shape.size(); }
};

/// A node's inputs. An optional one that was left out, or lies past the end, reads as absent.
template <typename T>
class InputList {
 public:
  InputList(std::span<const T> items) : items_(items) {}
  InputList(const std::vector<T>& items) : items_(items) {}

  const T& operator[](size_t position) const {
    static const T absent{};
    return position < items_.size() ? items_[position] : absent;
  }

  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::span<const T> items_;
};

using InputTypes = InputList<DType>;
using Operands = InputList<Operand>;
using Inputs = InputList<Tensor>;
using Outputs = std::span<Tensor>;

class Op {
 public:
  explicit Op(OpSpec spec);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op();

  const OpSpec& spec() const { return spec_; }
  const std::string& type() const { return spec_.type; }
  size_t output_count() const { return spec_.output_count; }

  /// Whether this is the named operator of ONNX's default domain.
  bool is(std::string_view type) const { return spec_.type == type && spec_.domain.empty(); }

  bool is_any(std::initializer_list<std::string_view> types) const {
    return std::any_of(types.begin(), types.end(), [&](std::string_view type) { return is(type); });
  }

  /// The attribute, or `fallback` if there is none of that name and type.
  template <typename T>
  T attribute(std::string_view name, T fallback) const {
    const T* value = std::get_if<T>(spec_.attributes.find(name));
    return value != nullptr ? *value : fallback;
  }

  virtual bool is_supported() const { return true; }
  virtual Traits traits() const { return {}; }

  /// The type rule; unlike the others, it sees narrow floats as they are. It fails on inputs that
  /// do not go together, and may list optional outputs that the node does not have.
  /// By default, every output has the type of the first input.
  virtual std::vector<DType> output_types(InputTypes inputs) const;

 private:
  OpSpec spec_;
};

using OpPtr = std::shared_ptr<const Op>;

class PlainOp : public Op {
 public:
  using Op::Op;

  /// The shape rule. It checks everything that `evaluate` will rely on.
  virtual std::vector<Shape> output_shapes(Operands inputs) const = 0;

  /// Writes every element of `outputs`, which have the types and shapes that the rules gave.
  virtual void evaluate(Inputs inputs, Outputs outputs) const = 0;

  /// Multiply-accumulates, for the operators that consist of them.
  virtual int64_t macs(Operands /*inputs*/) const { return 0; }
};

/// Runs the body of a control-flow node, on whatever is running the node itself.
class BodyRunner {
 public:
  explicit BodyRunner(const Limits& limits) : limits_(limits) {}
  virtual ~BodyRunner() = default;

  /// Tensors go in and come out in the body's own types. The results own their elements.
  virtual Tensors run(const Graph& body, const Tensors& inputs) = 0;

  const Limits& limits() const { return limits_; }

  /// The iterations of all loops so far, so that a loop's limit can include its nested loops.
  int64_t iterations() const { return iterations_; }
  void count_iteration() { ++iterations_; }

 private:
  Limits limits_;
  int64_t iterations_ = 0;
};

class DynamicOp : public Op {
 public:
  using Op::Op;

  virtual Tensors run(Inputs inputs, BodyRunner& runner) const = 0;

  /// Multiply-accumulates of a run on these inputs, apart from those of its bodies.
  virtual int64_t macs(Inputs /*inputs*/) const { return 0; }
};

/// Stands for an operator that plumb cannot run, so that the rest of the graph can be inspected.
class UnsupportedOp final : public Op {
 public:
  UnsupportedOp(OpSpec spec, std::string reason);

  const std::string& reason() const { return reason_; }
  bool is_supported() const override { return false; }
  std::vector<DType> output_types(InputTypes inputs) const override;

 private:
  std::string reason_;
};

}  // namespace plumb
