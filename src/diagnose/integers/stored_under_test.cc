#include "diagnose/integers/stored_under_test.h"

#include <fmt/core.h>

#include <algorithm>

#include "candidates/module.h"
#include "diagnose/causes/cause_rule.h"
#include "diagnose/doubts.h"
#include "diagnose/integers/findings.h"
#include "diagnose/integers/integer_layers.h"
#include "diagnose/integers/stored.h"
#include "diagnose/integers/stored_search.h"
#include "diagnose/integers/written_out.h"
#include "ops/quantized/real_bindings.h"
#include "precision/quantized.h"
#include "support/text.h"

namespace plumb {
namespace {

/// The nodes that still quantize activations after every quantizer that can be is disabled.
std::vector<std::string> still_rounding(const Graph& unrounded) {
  std::vector<std::string> names;
  for_each_node(unrounded, [&](const Graph& owner, const Node& node) {
    const std::string& type = node.op->type();
    const bool rounds = type.ends_with("QuantizeLinear") ||
                        (reads_quantized(*node.op) && type != "DequantizeLinear");
    if (rounds && !owner.constant(node.inputs.front())) {
      names.push_back(node.name);
    }
  });
  return names;
}

void doubt_missing_reference(const std::vector<std::string>& stuck, bool is_itself,
                             CheckResult& result) {
  if (!is_itself) {
    result.doubts.push_back(doubt_quantized(fmt::format(
        "it was compared with its own graph, with the tensors clamped but not rounded. Its "
        "weights{} and any clipping are unchecked",
        stuck.empty() ? "" : fmt::format(", the rounding at {},", listed(stuck, 3)))));
    return;
  }
  result.doubts.push_back(doubt_quantized(
      "nothing could be compared: its rounding cannot be undone. It was only seen to give finite "
      "results"));
  // The model was compared with itself, so drop the scores, which would read as an exact match.
  result.verdict.agreements.clear();
  for (Measurement& measurement : result.verdict.measurements) {
    for (Metric& metric : measurement.metrics) {
      if (metric.flaw == Flaw::None) {
        metric = {.sample = metric.sample, .weight = metric.weight};
      }
    }
  }
}

Finding explain_stuck(const std::vector<std::string>& stuck) {
  return {.node = stuck.front(),
          .message = fmt::format(
              "The rounding at {} cannot be switched off, so no layer could be singled out.",
              listed(stuck, 3)),
          .remedy =
              "Check the float model with <<precision int8>> and the same kind of scales, or "
              "quantize it to QuantizeLinear and DequantizeLinear pairs."};
}

/// The format that sets the pass mark. Weights of 8 bits lose little beside activations of 16, but
/// weights of 4 bits and 8-bit floats set the error wherever they are.
NumberFormat judged_format(const Graph& model, const Quantizers& quantizers) {
  const NumberFormat narrowest = narrowest_format(model);
  if (narrowest.is_float8() || narrowest.bits <= NumberFormat::kFewestBits) {
    return narrowest;
  }
  int bits = quantizers.all().empty() ? 8 : NumberFormat::kMostBits;
  for (const Quantizer& quantizer : quantizers.all()) {
    bits = std::min(bits, quantizer.bits);
  }
  return NumberFormat::integer(bits);
}

/// The reason, with advice for an outside quantizer: the float model has to be quantized again.
Reason stored_reason(Suspect suspect) {
  suspect.advice.split_scale = "Give its weights a scale for each channel.";
  suspect.advice.clip = "use a calibration that clips";
  suspect.advice.stop_clipping.clear();
  Reason reason = find_reason(suspect);
  reason.remedy += " Then quantize the float model again, or let <<plumb fix>> do so.";
  return reason;
}

/// A span has no one step or range to blame, only its loss.
Reason span_reason(const ModelPair& pair, const ModelSpan& span) {
  return {
      .cause = Cause::PrecisionLoss,
      .numbers = fmt::format("On the reference's inputs, its result agrees with that of the "
                             "reference's {} to {}. That is rounding: it computes the same thing.",
                             pair.expected(span).node, describe_db(pair.counterpart(span).db)),
      .remedy =
          "Leave this layer out when you quantize, or give it more bits; <<plumb fix>> does so "
          "from the reference's weights."};
}

class StoredUnderTest final : public EngineUnderTest {
 public:
  StoredUnderTest(Graph model, StoredQuantizers quantizers, Workspace& workspace,
                  const CheckOptions& options)
      : EngineUnderTest(quantizers.with_only({}),
                        Tolerance::of(judged_format(model, quantizers), options.min_sqnr_db),
                        workspace, options),
        format_(narrowest_format(model)),
        model_(std::move(model)),
        quantizers_(std::move(quantizers)) {}

  /// A variant of `original`.
  StoredUnderTest(const StoredUnderTest& original, Graph model)
      : EngineUnderTest(&original),
        format_(original.format_),
        model_(std::move(model)),
        quantizers_(switchable_form(model_), nullptr) {}

  NumberFormat format() const override { return format_; }
  Graph graph() const override { return model_; }
  Graph float_graph() const override { return quantizers_.with_only({}); }

  void diagnose(CheckResult& result) override {
    add_caveats(result);
    result.ranking.emplace();
    if (!options().reference) {
      doubt_missing_reference(still_rounding(float_graph()), quantizers_.all().empty(), result);
    }
    if (!result.fails() && !options().layers) {
      return;
    }
    const ModelPair* pair =
        options().reference ? &pair_with_reference(model_, result.verdict) : nullptr;
    if (!explain_differences(model_, result)) {
      rank(StoredQuantizers(quantizers_.graph(), pair), pair, result);
    }
    if (options().layers) {
      result.layers = pair != nullptr ? pair->measure_layers(model_, options().backend)
                                      : compare_layers(quantizers_.graph(), float_graph(),
                                                       workspace(), options().backend);
    }
  }

  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& /*samples*/,
                                               const RepairOptions& options) override {
    const bool has_weights = options.allows_float32 && this->options().reference &&
                             find_module_call(*this->options().reference) == nullptr;
    const auto pair = [this](const Verdict& verdict) -> const ModelPair& {
      return pair_with_reference(model_, verdict);
    };
    const auto variant = [this](Graph graph) {
      return std::make_shared<StoredUnderTest>(*this, std::move(graph));
    };
    return has_weights ? search_stored_repairs(*this, pair, variant) : nullptr;
  }

  void describe_repair(CheckResult& result, const RepairOptions& /*options*/) override {
    add_caveats(result);
    WideShare& wide = result.repair.value().wide.emplace();
    const Graph written = with_pairs_written_out(model_);
    for (const Node& node : written.nodes()) {
      if (written.weights(node)) {
        wide.nodes.push_back(node.name);
      }
      wide.total +=
          is_layer(node) || (reads_quantized(*node.op) && !node.op->traits().dequantizes) ? 1 : 0;
    }
  }

  /// With each rounding as a pair of nodes, which can be switched off.
  static Graph switchable_form(const Graph& model) {
    return with_real_outputs(with_pairs_written_out(model));
  }

 private:
  void rank(const StoredQuantizers& quantizers, const ModelPair* pair, CheckResult& result) {
    const Sensitivity sensitivity(quantizers, comparator(), result.verdict);
    result.ranking = sensitivity.effects();
    if (!result.fails()) {
      return;
    }
    result.findings = explain_quantizers(
        sensitivity, result.verdict.goal_db(), workspace().samples(), [&](const Effect& effect) {
          const ModelSpan* span = quantizers.span_of(effect.position);
          return span != nullptr ? span_reason(*pair, *span)
                                 : stored_reason(sensitivity.suspect(effect));
        });
    if (const std::vector<std::string> stuck = still_rounding(quantizers.with_only({}));
        !stuck.empty() && !result.findings.empty() &&
        result.findings.front().cause == Cause::Unexplained) {
      result.findings = {explain_stuck(stuck)};
    }
  }

  NumberFormat format_;
  Graph model_;
  StoredQuantizers quantizers_;  // without a reference
};

}  // namespace

std::shared_ptr<EngineUnderTest> stored_under_test(const Graph& model, Workspace& workspace,
                                                   const CheckOptions& options) {
  StoredQuantizers quantizers(StoredUnderTest::switchable_form(model), nullptr);
  return std::make_shared<StoredUnderTest>(model, std::move(quantizers), workspace, options);
}

}  // namespace plumb
