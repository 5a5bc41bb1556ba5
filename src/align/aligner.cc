#include "align/aligner.h"

#include <algorithm>
#include <memory>
#include <set>

#include "align/decoder.h"
#include "align/interpreter.h"
#include "align/skipped_transposes.h"
#include "graph/data_flow.h"

namespace plumb {
namespace {

/// From this ratio on, a nameless tensor is recognized by its values.
constexpr double kRecognizedDb = 10;
/// From this ratio on, a match needs no other explanation, such as a skipped Transpose.
constexpr double kGoodDb = 25;
/// Matches that are this close count as equally good.
constexpr double kTieDb = 1;
/// A tensor with fewer elements than this could match by chance.
constexpr int64_t kFewestElements = 4;

/// One dumped tensor, read as one of the model's.
struct Fit {
  std::shared_ptr<const Decoder> decoder;
  Decoding decoding;
  bool skips_transpose = false;
};

double db_of(const std::optional<Fit>& fit) {
  return fit ? fit->decoding.db : -HUGE_VAL;
}

class Aligner {
 public:
  Aligner(const AlignmentJob& job, const TensorValues& reference, bool has_reference)
      : job_(job),
        graph_(job.graph),
        runner_(job.graph, job.pool),
        reference_(reference),
        has_reference_(has_reference),
        is_data_(depends_on_data(job.graph)),
        claimed_(job.named.begin(), job.named.end()),
        is_placed_(job.dumped.size()),
        best_in_reference_(job.dumped.size(), -HUGE_VAL),
        leads_to_match_(job.graph.values().size()) {
    for (size_t i = 0; i < job.dumped.size(); ++i) {
      if (job.named[i] == kNone) {
        nameless_.push_back(i);
      } else if (graph_.producer(job.named[i]) != kNone) {
        waiting_.emplace(earliest_for(i), i);
      }
    }
    const auto may_skip = [](const DumpedTensor& each) { return each.conventions.has_own_layouts; };
    if (has_reference && std::any_of(job.dumped.begin(), job.dumped.end(), may_skip)) {
      skipped_.emplace(graph_, reference, runner_);
    }
    if (has_reference) {
      search_reference();
    }
  }

  std::vector<AlignedTensor> run(size_t most) && {
    Tensors inputs;
    for (const ValueId id : graph_.inputs()) {
      inputs.push_back(reference_[id]);
    }
    values_ = starting_values(graph_, inputs);
    for (const Node& node : graph_.nodes()) {
      const bool has_run = try_node(node, values_, runner_);
      for (const ValueId id : node.outputs) {
        values_[id] = has_run ? values_[id] : reference_[id];
        decoders_.clear();
        if (values_[id] && !place_named(id)) {
          place_nameless(id);
        }
      }
      if (aligned_.size() >= most) {
        break;
      }
    }
    return std::move(aligned_);
  }

 private:
  /// The first tensor that a named one may be. A fused layer bears its last member's name, but if
  /// that is a Transpose the runtime may have skipped it.
  ValueId earliest_for(size_t dumped) const {
    ValueId id = job_.named[dumped];
    const Node& node = graph_.node(graph_.producer(id));
    if (!node.op->is("Transpose") || claimed_.contains(node.inputs.front()) ||
        graph_.producer(node.inputs.front()) == kNone || !reference_[id]) {
      return id;
    }
    const Shape shape = squeezed(dumped_shape(job_.dumped[dumped]).value_or(Shape()));
    const bool is_right_shape = shape == squeezed(reference_[id].shape());
    const bool is_shape_before = shape == squeezed(reference_[node.inputs.front()].shape());
    return is_shape_before && (!is_right_shape || job_.dumped[dumped].conventions.has_own_layouts)
               ? node.inputs.front()
               : id;
  }

  std::optional<Fit> fit_to(const Tensor& values, size_t dumped, bool is_named) {
    if (values.size() == 0 || !has_room_for(job_.dumped[dumped], values.size())) {
      return std::nullopt;
    }
    auto& entry = decoders_[{values.data(), values.shape()}];
    if (!entry.second) {
      entry = {values, std::make_shared<Decoder>(values)};
    }
    std::optional<Decoding> decoding = entry.second->decode(job_.dumped[dumped], is_named);
    return decoding ? std::optional(Fit{entry.second, std::move(*decoding)}) : std::nullopt;
  }

  /// If what came before was dumped wrongly but computed rightly, the reference is the closer.
  std::optional<Fit> fit(ValueId id, size_t dumped, bool is_named) {
    std::optional<Fit> best = fit_to(values_[id], dumped, is_named);
    const auto consider = [&](const Tensor& values, bool skips_transpose) {
      std::optional<Fit> other = fit_to(values, dumped, is_named);
      if (db_of(other) > std::max(db_of(best) + kTieDb, kRecognizedDb)) {
        best = std::move(other);
        best->skips_transpose = skips_transpose;
      }
    };
    if (db_of(best) < kGoodDb && skipped_ &&
        has_room_for(job_.dumped[dumped], values_[id].size())) {
      consider(skipped_->untransposed(id, values_[id]), true);
    }
    if (db_of(best) < kCertainDb && has_reference_) {
      consider(reference_[id], false);
    }
    return best;
  }

  /// Notes each nameless tensor's best match, so that no lookalike before it takes its place.
  void search_reference() {
    for (ValueId id = 0; id < reference_.size(); ++id) {
      decoders_.clear();
      for (size_t i = 0;
           i < nameless_.size() && is_open(id) && reference_[id].size() >= kFewestElements; ++i) {
        const double db = db_of(fit_to(reference_[id], nameless_[i], /*is_named=*/false));
        best_in_reference_[nameless_[i]] = std::max(best_in_reference_[nameless_[i]], db);
        leads_to_match_[id] = leads_to_match_[id] || db >= kGoodDb;
      }
    }
    for (size_t i = graph_.nodes().size(); i-- > 0;) {
      const Node& node = graph_.node(i);
      const bool leads = std::any_of(node.outputs.begin(), node.outputs.end(),
                                     [&](ValueId id) { return leads_to_match_[id]; });
      for (const ValueId input : node.inputs) {
        if (leads && input != kNone) {
          leads_to_match_[input] = true;
        }
      }
    }
  }

  bool is_open(ValueId id) const {
    return graph_.producer(id) != kNone && is_data_[id] && !claimed_.contains(id);
  }

  /// The next tensor that a runtime may have given in place of `id`, computed ahead of its turn.
  ValueId look_ahead(ValueId id, ValueId named) {
    ValueId next = fused_successor(graph_, id);
    const NodeId producer = named == kNone ? kNone : graph_.producer(named);
    if (producer != kNone && graph_.producer(id) < producer) {
      next = named;
    } else if (next == kNone || !is_open(next)) {
      return kNone;
    }
    return try_node(graph_.node(graph_.producer(next)), values_, runner_) ? next : kNone;
  }

  /// Of the tensors after `id`, the one that matches best, if that is better than `db`.
  ValueId better_successor(ValueId id, size_t dumped, double db) {
    const ValueId named = job_.named[dumped];
    ValueId best = kNone;
    while (db < kCertainDb && (id = look_ahead(id, named)) != kNone) {
      if (const double other = db_of(fit(id, dumped, named != kNone)); other > db) {
        db = other;
        best = id;
      }
    }
    return best;
  }

  bool place_named(ValueId id) {
    const auto waiting = waiting_.find(id);
    if (waiting == waiting_.end()) {
      return false;
    }
    const size_t dumped = waiting->second;
    const std::optional<Fit> here = fit(id, dumped, /*is_named=*/true);
    if (!here) {
      return place_misshapen(id, dumped);
    }
    const double margin = db_of(here) < 0 ? kClearlyBetterDb : kTieDb;
    if (const ValueId later = better_successor(id, dumped, db_of(here) + margin); later != kNone) {
      waiting_.emplace(later, dumped);
      return false;
    }
    const ValueId named = job_.named[dumped];
    const bool is_early = graph_.producer(id) < graph_.producer(named);
    place(id, dumped, *here,
          id == named ? "name" : (is_early ? "name, before its Transpose" : "name, fused"));
    return true;
  }

  /// A tensor with the exact name and another size is a fault, unless its writer has its own
  /// layouts.
  bool place_misshapen(ValueId id, size_t dumped) {
    const DumpedTensor& tensor = job_.dumped[dumped];
    if (tensor.typing == Typing::Bare || tensor.conventions.has_own_layouts ||
        tensor.name != graph_.value(id).name) {
      return false;
    }
    aligned_.push_back({.dumped = dumped,
                        .tensor = id,
                        .values = tensor.tensor,
                        .storage = std::string(name_of(tensor.tensor.dtype())),
                        .method = "name"});
    return true;
  }

  void place_nameless(ValueId id) {
    if (!is_open(id) || values_[id].size() < kFewestElements) {
      return;
    }
    std::optional<Fit> best;
    size_t chosen = 0;
    for (const size_t dumped : nameless_) {
      std::optional<Fit> here =
          is_placed_[dumped] ? std::nullopt : fit(id, dumped, /*is_named=*/false);
      const double db = db_of(here);
      if (db >= std::max(kRecognizedDb, best_in_reference_[dumped] - kTieDb) &&
          db > db_of(best) + 0.01 && better_successor(id, dumped, db + kTieDb) == kNone) {
        best = std::move(here);
        chosen = dumped;
      }
    }
    if (best) {
      place(id, chosen, *best, "values");
    } else if (has_reference_) {
      place_by_order(id);
    }
  }

  /// A wrong tensor cannot be known by its values. But it is next in the dump, has the right shape,
  /// and nothing that follows from it is close to the reference.
  void place_by_order(ValueId id) {
    const size_t next = aligned_.empty() ? 0 : aligned_.back().dumped + 1;
    const auto dumped = std::lower_bound(nameless_.begin(), nameless_.end(), next);
    if (dumped == nameless_.end() || is_placed_[*dumped] || leads_to_match_[id] ||
        best_in_reference_[*dumped] >= kRecognizedDb ||
        !job_.dumped[*dumped].conventions.is_in_running_order ||
        squeezed(dumped_shape(job_.dumped[*dumped]).value_or(Shape())) !=
            squeezed(values_[id].shape()) ||
        fused_successor(graph_, id) != kNone) {
      return;
    }
    if (const std::optional<Fit> here = fit(id, *dumped, /*is_named=*/true)) {
      place(id, *dumped, *here, "order");
    }
  }

  void place(ValueId id, size_t dumped, const Fit& fit, const std::string& method) {
    const buffers::Explanation& storage = fit.decoding.storage;
    const Tensor restored = fit.decoder->restore(fit.decoding);
    values_[id] = fit.skips_transpose ? skipped_->transposed(id, restored) : restored;
    is_placed_[dumped] = true;
    aligned_.push_back(
        {.dumped = dumped,
         .tensor = id,
         .values = values_[id],
         .storage = fit.decoder->describe(fit.decoding),
         .method = method + (fit.skips_transpose ? ", without the Transpose before it" : ""),
         .stored = storage.elements.dtype,
         .step = storage.scaling.slack.step / storage.scaling.lines.front().gain,
         .is_scale_guessed = fit.decoding.is_scale_guessed,
         .is_layout_fitted = !dumped_shape(job_.dumped[dumped]) &&
                             storage.arrangement.is_transposed(buffers::Frame(restored.shape())),
         .db = fit.decoding.db});
  }

  const AlignmentJob& job_;
  const Graph& graph_;
  OpRunner runner_;
  const TensorValues& reference_;
  bool has_reference_;  // or else only its inputs
  std::vector<bool> is_data_;
  std::set<ValueId> claimed_;
  std::map<ValueId, size_t> waiting_;  // the named, by the tensor at which each is next considered
  std::vector<size_t> nameless_;
  std::vector<bool> is_placed_;
  std::vector<double> best_in_reference_;
  std::vector<bool> leads_to_match_;
  std::optional<SkippedTransposes> skipped_;
  TensorValues values_;
  std::vector<AlignedTensor> aligned_;

  // Cached for the current tensor, by address. Each entry keeps its tensor alive, so that the
  // address is not reused.
  std::map<std::pair<const std::byte*, Shape>, std::pair<Tensor, std::shared_ptr<const Decoder>>>
      decoders_;
};

}  // namespace

std::vector<AlignedTensor> align(const AlignmentJob& job, const TensorValues& reference) {
  return Aligner(job, reference, /*has_reference=*/true).run(SIZE_MAX);
}

Recording recording_of(const Graph& graph, const std::vector<AlignedTensor>& aligned) {
  Recording recording;
  for (const AlignedTensor& each : aligned) {
    recording[graph.value(each.tensor).name] = each.values;
  }
  return recording;
}

std::optional<double> first_match_db(const AlignmentJob& job, const Tensors& inputs) {
  const TensorValues start = starting_values(job.graph, inputs);
  const std::vector<AlignedTensor> first = Aligner(job, start, /*has_reference=*/false).run(1);
  return first.empty() ? std::nullopt : std::optional(first.front().db);
}

}  // namespace plumb
