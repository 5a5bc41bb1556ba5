#include "ops/nn/named_activation.h"

#include <array>
#include <limits>

#include "ops/nn/layer_terms.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

struct KnownActivation {
  std::string_view type;
  int parameter_count = 0;
  float alpha = 0;
  float beta = 0;
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr std::array<KnownActivation, 14> kActivations = {{
    {"Affine", 2, 1, 0},
    {"Clip", 2, -kInfinity, kInfinity},
    {"Elu", 1, 1},
    {"HardSigmoid", 2, 0.2F, 0.5F},
    {"HardSwish"},
    {"Identity"},
    {"LeakyRelu", 1, 0.01F},
    {"Relu"},
    {"ScaledTanh", 2, 1, 1},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", 1, 1},
}};

float take(std::span<const float>& values, float fallback) {
  if (values.empty()) {
    return fallback;
  }
  const float value = values.front();
  values = values.subspan(1);
  return value;
}

}  // namespace

NamedActivation::NamedActivation(std::string_view name, std::span<const float>& alphas,
                                 std::span<const float>& betas) {
  std::vector<std::string> names;
  for (const KnownActivation& known : kActivations) {
    if (lowercase(known.type) == lowercase(name)) {
      type_ = known.type;
      parameter_count_ = known.parameter_count;
      alpha_ = parameter_count_ > 0 ? take(alphas, known.alpha) : 0;
      beta_ = parameter_count_ > 1 ? take(betas, known.beta) : 0;
      return;
    }
    names.emplace_back(known.type);
  }
  fail(ErrorKind::Unsupported, "the activation '{}' is not one of: {}", name, join(names, ", "));
}

Term NamedActivation::apply(Trace& trace, Term x) const {
  if (type_ == "Identity") {
    return x;
  }
  if (type_ == "Affine") {
    return nn::plus(trace, nn::scaled(trace, x, alpha_), trace.scalar(beta_, x));
  }
  if (type_ == "ScaledTanh") {
    return nn::scaled(trace, trace.apply("Tanh", {nn::scaled(trace, x, beta_)}), alpha_);
  }
  if (type_ == "Clip") {
    return trace.apply("Clip", {x, trace.scalar(alpha_, x), trace.scalar(beta_, x)});
  }
  Attributes attributes;
  if (parameter_count_ > 0) {
    attributes.set("alpha", alpha_);
  }
  if (parameter_count_ > 1) {
    attributes.set("beta", beta_);
  }
  return trace.apply(type_, {x}, attributes);
}

}  // namespace plumb
