#include "quantize/tuning/bit_allocation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "graph/decoder_bindings.h"
#include "quantize/lower.h"
#include "support/error.h"

namespace plumb {
namespace {

/// With no size or divergence to go by, the quantized weights may grow by this share.
constexpr double kUsualGrowth = 0.25;

/// Each layer is tried alone, on so many samples. Their errors add up nearly in proportion.
constexpr size_t kSamplesForALayer = 4;

/// Other data diverges a little more or less, so the limit is undercut by this much.
constexpr double kAimDb = 0.5;
constexpr int kMostRounds = 6;

/// What a node and a constant take in a file beside their names.
constexpr int64_t kRecordBytes = 96;

int64_t bytes_of_layer(const IntegerPlan& plan, size_t index) {
  const WeightedLayer& layer = plan.layout().layers[index];
  const Tensor& weights = weights_of(plan.graph(), layer);
  const NumberFormat& format = plan.weights[index].format;
  const int64_t levels = weights.size() * bits_of(format.type) / 8;
  if (format.scales != Granularity::Block) {
    return levels + (format.is_float() ? 0 : 4 * weights.shape()[layer.weight_axis]);
  }
  const bool has_half_scales = plan.scheme.packs_weights && !plan.scheme.rounds_inputs_in_blocks;
  return levels + weights.size() / plan.scheme.block_size * (has_half_scales ? 2 : 4);
}

int64_t bytes_of_node(const Graph& graph, const Node& node) {
  int64_t bytes = kRecordBytes + std::ssize(node.name);
  for (const ValueIds* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      bytes += id == kNone ? 0 : std::ssize(graph.value(id).name);
    }
  }
  return bytes;
}

/// A cache counts only through the logits that it leads to, and is costly to compare.
Graph with_judged_outputs(Graph graph) {
  if (const std::optional<DecoderBindings> decoder = find_decoder(graph);
      decoder && decoder->logits != kNone) {
    graph.set_outputs({decoder->logits});
  }
  return graph;
}

/// A little more than the bytes of the plan's model in a file. Only its weights are quantized.
int64_t estimate_size(const IntegerPlan& plan) {
  const Graph& graph = plan.graph();
  int64_t bytes = 0;
  std::set<ValueId> counted;
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    const WeightedLayer& layer = plan.layout().layers[i];
    const Node& node = graph.node(layer.node);
    counted.insert(node.inputs[layer.weight_input()]);
    // Its scales, a corrected bias and the nodes that read them have names too.
    bytes += bytes_of_layer(plan, i) + 4 * bytes_of_node(graph, node);
  }
  for (const Node& node : graph.nodes()) {
    bytes += bytes_of_node(graph, node);
    for (const ValueId id : node.inputs) {
      if (const Tensor& constant = graph.constant(id); constant && counted.insert(id).second) {
        bytes += kRecordBytes + std::ssize(graph.value(id).name) + std::ssize(constant.shape()) +
                 static_cast<int64_t>(constant.byte_size());
      }
    }
  }
  return bytes;
}

class BitAllocator {
 public:
  BitAllocator(IntegerPlan& plan, Workspace& workspace, const SampleIds& samples)
      : plan_(plan),
        workspace_(workspace),
        samples_(samples),
        comparator_(workspace, with_judged_outputs(plan.graph()), /*is_trusted=*/true,
                    tolerance_of(workspace.judging())),
        size_(estimate_size(plan)),
        most_size_(most_size()) {}

  TuningStep run() && {
    rank_layers();
    const double before_db = score(plan_, samples_);
    double db = before_db;
    const double goal_db = comparator_.tolerance().pass_mark_db + kAimDb;
    if (!workspace_.judging().max_divergence) {
      widen_until(0);
      db = score(plan_, samples_);
    }
    // What is left is in proportion to what was measured, so each round aims better.
    for (int round = 1; workspace_.judging().max_divergence && db < goal_db && !choices_.empty();
         ++round) {
      widen_until(round < kMostRounds ? harm_left() * noise_of(goal_db - db) : 0);
      db = score(plan_, samples_);
    }
    return {"8 bits for some layers", db - before_db, widened_ > 0, widened_};
  }

 private:
  /// Giving one layer 8 bits.
  struct Choice {
    size_t layer = 0;
    double harm = 0;  // of its 4 bits, as a divergence or the power of an error
    int64_t bytes = 0;
  };

  /// Logits are scored by their divergence even if no limit was given, and no sample is "ruined".
  static Tolerance tolerance_of(const Judging& judging) {
    Tolerance tolerance = Tolerance::of(NumberFormat::integer(4));
    tolerance.ruin_db = kBrokenDb;
    tolerance.max_divergence = judging.max_divergence.value_or(1);
    return tolerance;
  }

  int64_t most_size() const {
    int64_t usual = size_;
    for (size_t i = 0; i < plan_.weights.size(); ++i) {
      usual += std::llround(kUsualGrowth * static_cast<double>(bytes_of_layer(plan_, i)));
    }
    return plan_.scheme.max_bytes.value_or(workspace_.judging().max_divergence ? INT64_MAX : usual);
  }

  double score(IntegerPlan plan, const SampleIds& samples) {
    plan.scheme.packs_weights = plan.scheme.rounds_inputs_in_blocks;  // Else it changes no value.
    return std::clamp(comparator_.try_variant(lower(plan), samples).db, -kExactDb, kExactDb);
  }

  void rank_layers() {
    SampleIds few = samples_;
    few.resize(std::min(few.size(), kSamplesForALayer));
    IntegerPlan alone = plan_;
    for (WeightChoice& choice : alone.weights) {
      choice.is_skipped = true;
    }
    for (size_t i = 0; i < alone.weights.size(); ++i) {
      workspace_.report("Trying each layer in 4 bits", i, alone.weights.size());
      if (alone.weights[i].is_pinned || alone.weights[i].format.bits >= 8) {
        continue;
      }
      alone.weights[i].is_skipped = false;
      const double harm = noise_of(score(alone, few));
      const int64_t narrow = bytes_of_layer(alone, i);
      alone.set_weights(i, NumberFormat::integer(8));
      alone.weights[i].is_skipped = true;
      choices_.push_back({i, harm, std::max<int64_t>(bytes_of_layer(alone, i) - narrow, 1)});
    }
    std::stable_sort(choices_.begin(), choices_.end(), [](const Choice& a, const Choice& b) {
      return a.harm / static_cast<double>(a.bytes) < b.harm / static_cast<double>(b.bytes);
    });
  }

  double harm_left() const {
    return std::accumulate(choices_.begin(), choices_.end(), spared_harm_,
                           [](double sum, const Choice& choice) { return sum + choice.harm; });
  }

  /// Takes the best choices that fit, at least one, until no more than `harm` is left.
  void widen_until(double harm) {
    while (!choices_.empty()) {
      const Choice choice = choices_.back();
      choices_.pop_back();
      if (choice.bytes > most_size_ - size_) {
        spared_harm_ += choice.harm;
        continue;
      }
      plan_.set_weights(choice.layer, NumberFormat::integer(8));
      size_ += choice.bytes;
      ++widened_;
      if (harm_left() <= harm) {
        return;
      }
    }
  }

  IntegerPlan& plan_;
  Workspace& workspace_;
  const SampleIds& samples_;
  Comparator comparator_;
  int64_t size_;
  int64_t most_size_;
  std::vector<Choice> choices_;  // that are still open, the best last
  double spared_harm_ = 0;       // of those that did not fit
  size_t widened_ = 0;
};

}  // namespace

void require_size_within_reach(const IntegerPlan& plan) {
  if (const std::optional<int64_t> most = plan.scheme.max_bytes;
      most && estimate_size(plan) > *most) {
    fail(ErrorKind::Usage,
         "<<max-size>> is {}, but the model takes about {} even with 4 bits throughout; allow "
         "more, or try a larger <<block-size>>",
         readable_size(*most), readable_size(estimate_size(plan)));
  }
}

TuningStep allocate_bits(IntegerPlan& plan, Workspace& workspace, const SampleIds& samples) {
  return BitAllocator(plan, workspace, samples).run();
}

}  // namespace plumb
