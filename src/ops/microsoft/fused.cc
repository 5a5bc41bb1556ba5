// Layers that ONNX Runtime has fused with their neighbours. They are taken apart again.

#include "ops/microsoft/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/named_activation.h"
#include "ops/nn/window.h"
#include "ops/registry.h"

namespace plumb {
namespace {

/// All of its inputs have one floating-point type.
class FusedOp : public CompositeOp {
 public:
  using CompositeOp::CompositeOp;

  std::vector<DType> output_types(InputTypes inputs) const final {
    return {nn::shared_float_type(inputs, {0, 1, 2, 3})};
  }

 protected:
  /// The node's attributes, without those that describe its activation.
  Attributes layer_attributes() const {
    Attributes attributes;
    for (const Attribute& attribute : spec().attributes) {
      if (!attribute.name.starts_with("activation")) {
        attributes.set(attribute.name, attribute.value);
      }
    }
    return attributes;
  }
};

/// Gelu, BiasGelu, and FastGelu, which is the approximation by tanh.
class BiasedGelu final : public FusedOp {
 public:
  explicit BiasedGelu(OpReader& reader) : FusedOp(reader.spec()) {}

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const std::string approximation = type() == "FastGelu" ? "tanh" : "none";
    return {trace.apply("Gelu", {nn::plus_bias(trace, inputs[0], inputs[1])},
                        {{"approximate", approximation}})};
  }
};

class QuickGelu final : public FusedOp {
 public:
  explicit QuickGelu(OpReader& reader)
      : FusedOp(reader.spec()), alpha_(reader.get("alpha", 1.702F)) {}

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term gate = trace.apply("Sigmoid", {nn::scaled(trace, inputs[0], alpha_)});
    return {trace.apply("Mul", {inputs[0], gate})};
  }

 private:
  float alpha_;
};

class FusedMatMul final : public FusedOp {
 public:
  explicit FusedMatMul(OpReader& reader)
      : FusedOp(reader.spec()),
        alpha_(reader.get("alpha", 1.0F)),
        a_{reader.flag("transBatchA"), reader.flag("transA")},
        b_{reader.flag("transBatchB"), reader.flag("transB")} {}

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term product =
        trace.apply("MatMul", {arranged(trace, inputs[0], a_), arranged(trace, inputs[1], b_)});
    return {nn::scaled(trace, product, alpha_)};
  }

 private:
  struct Layout {
    bool rows_come_first;  ///< Before the batch axes, and not after them.
    bool is_transposed;
  };

  static Term arranged(Trace& trace, Term x, Layout layout) {
    std::vector<int64_t> order = nn::counting(0, trace[x].rank());
    if (order.size() >= 2 && layout.rows_come_first) {
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (order.size() >= 2 && layout.is_transposed) {
      std::swap(order[order.size() - 2], order.back());
    }
    return nn::permuted(trace, x, order);
  }

  float alpha_;
  Layout a_;
  Layout b_;
};

NamedActivation read_activation(OpReader& reader, std::optional<float> alpha,
                                std::optional<float> beta) {
  std::span<const float> alphas(alpha ? &*alpha : nullptr, alpha ? 1 : 0);
  std::span<const float> betas(beta ? &*beta : nullptr, beta ? 1 : 0);
  return {reader.get<std::string>("activation", "Identity"), alphas, betas};
}

class FusedGemm final : public FusedOp {
 public:
  explicit FusedGemm(OpReader& reader)
      : FusedOp(reader.spec()),
        activation_(read_activation(reader, reader.find<float>("activation_alpha"),
                                    reader.find<float>("activation_beta"))) {
    // Gemm reads these.
    for (const std::string_view name : {"alpha", "beta", "transA", "transB"}) {
      reader.ignore(name);
    }
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term y = trace.apply("Gemm", {inputs[0], inputs[1], inputs[2]}, layer_attributes());
    return {activation_.apply(trace, y)};
  }

 private:
  NamedActivation activation_;
};

/// The fourth input is added before the activation.
class FusedConv final : public FusedOp {
 public:
  explicit FusedConv(OpReader& reader)
      : FusedOp(reader.spec()),
        activation_(read_activation(reader, parameter(reader, 0), parameter(reader, 1))) {
    WindowRule::read(reader);
    nn::read_size(reader, "group", 1);
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term y = trace.apply("Conv", {inputs[0], inputs[1], inputs[2]}, layer_attributes());
    nn::require_broadcast("the addend", trace.shape(inputs[3]), trace.shape(y));
    return {activation_.apply(trace, nn::plus(trace, y, inputs[3]))};
  }

 private:
  static std::optional<float> parameter(OpReader& reader, size_t index) {
    const auto values = reader.get<std::vector<float>>("activation_params", {});
    return index < values.size() ? std::optional(values[index]) : std::nullopt;
  }

  NamedActivation activation_;
};

}  // namespace

void add_fused_ops(OpList& list) {
  list.add<BiasedGelu>("Gelu", {}, kMicrosoftDomain);
  list.add<BiasedGelu>("BiasGelu", {2, 2}, kMicrosoftDomain);
  list.add<BiasedGelu>("FastGelu", {1, 2}, kMicrosoftDomain);
  list.add<QuickGelu>("QuickGelu", {}, kMicrosoftDomain);
  list.add<FusedMatMul>("FusedMatMul", {2, 2}, kMicrosoftDomain);
  list.add<FusedGemm>("FusedGemm", {2, 3}, kMicrosoftDomain);
  list.add<FusedConv>("FusedConv", {2, 4}, kMicrosoftDomain);
}

}  // namespace plumb
