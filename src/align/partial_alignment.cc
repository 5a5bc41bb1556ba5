#include "align/partial_alignment.h"

#include <algorithm>
#include <utility>

#include "graph/data_flow.h"
#include "measure/discrepancy.h"

namespace plumb::pairing {

PartialAlignment::PartialAlignment(const Graph& model, const Graph& reference, const Sample& sample,
                                   Workspace& workspace, double sound_db)
    : graph_(model),
      runner_(model, workspace.pool(), workspace.weights()),
      sound_db_(sound_db),
      found_{ReferenceRun(reference, sample, workspace),
             std::vector<Counterpart>(model.values().size()),
             starting_values(model, workspace.feed(model, sample)), depends_on_data(model)},
      partner_count_(found_.reference.tensors().size()) {}

bool PartialAlignment::is_comparable(ValueId id, const TensorValues& values) const {
  return is_data()[id] && values[id].dtype() == DType::Float32 && values[id].size() > 0;
}

double PartialAlignment::sound_db(const ModelSpan& span) const {
  return span.rounds ? std::min(kSoundIntegerDb, sound_db_) : sound_db_;
}

void PartialAlignment::pair(ValueId id, Counterpart match) {
  const Tensor expected = match.in_model_form(reference()[match.position].values);
  found_.values[id] = expected.converted(graph_.value(id).dtype);
  partner_count_[match.position] += match.scales ? 0 : 1;
  found_.counterparts[id] = std::move(match);
}

void PartialAlignment::unpair(ValueId id) {
  if (const Counterpart old = std::exchange(found_.counterparts[id], {}); old && !old.scales) {
    --partner_count_[old.position];
  }
}

Counterpart PartialAlignment::closest(const Tensor& values, const std::string& name) {
  constexpr size_t kMostVerified = 3;
  std::vector<Counterpart> lookalikes = reference().lookalikes(values);
  const auto merit = [&](const Counterpart& each) {
    return std::tuple(std::min(each.db, kSameDb), reference()[each.position].name == name,
                      is_free(each.position), each.axes.is_identity(),
                      -static_cast<int64_t>(each.position));
  };
  std::stable_sort(lookalikes.begin(), lookalikes.end(),
                   [&](const Counterpart& a, const Counterpart& b) { return merit(a) > merit(b); });
  Counterpart best{.db = kBrokenDb};
  for (size_t i = 0; i < std::min(lookalikes.size(), kMostVerified) && best.db < kSameDb; ++i) {
    if (lookalikes[i].db + kClearlyBetterDb > best.db) {
      lookalikes[i].db = reference().db_of(values, lookalikes[i]);
      best = lookalikes[i].db > best.db ? lookalikes[i] : best;
    }
  }
  return best;
}

void PartialAlignment::look_ahead(
    ValueId start, TensorValues values, size_t most_layers,
    const std::function<bool(ValueId, const TensorValues&, size_t layers)>& is_done) {
  constexpr size_t kMostNodes = 24;
  std::map<NodeId, size_t> queue;  // with the layers before each
  const auto follow = [&](ValueId id, size_t layers) {
    for (const NodeId reader : graph_.consumers(id)) {
      queue[reader] = std::max(queue[reader], layers + (has_weights(graph_.node(reader)) ? 1 : 0));
    }
  };
  follow(start, 0);
  for (size_t count = 0; count < kMostNodes && !queue.empty(); ++count) {
    const auto [id, layers] = *queue.begin();
    queue.erase(queue.begin());
    const bool has_run = layers <= most_layers && try_node(graph_.node(id), values, runner_);
    for (const ValueId output : graph_.node(id).outputs) {
      if (!has_run) {
        values[output] = {};
      } else if (is_done(output, values, layers)) {
        return;
      } else {
        follow(output, layers);
      }
    }
  }
}

std::vector<size_t> PartialAlignment::candidates_for(ValueId id) {
  std::vector<size_t> starts;
  for (const ValueId input : span_before(id).inputs) {
    starts.push_back(counterpart(input).position);
  }
  return reference().followers(starts, kMostCandidates, [&](size_t position) {
    const Tensor& other = reference()[position].values;
    return is_free(position) && other.dtype() == DType::Float32 &&
           !axis_maps(other.shape(), found_.values[id].shape()).empty();
  });
}

Counterpart PartialAlignment::twin_of(ValueId id) {
  const Node& node = graph_.node(graph_.producer(id));
  if (counterpart(id) || node.inputs.empty() || node.inputs[0] == kNone ||
      !counterpart(node.inputs[0])) {
    return {};
  }
  const Counterpart& input = counterpart(node.inputs[0]);
  std::vector<size_t> twins = reference()[input.position].successors;
  std::erase_if(twins, [&](size_t each) {
    return !is_free(each) || reference()[each].op != node.op->type();
  });
  if (twins.size() > 1) {
    std::erase_if(twins, [&](size_t each) {
      return reference()[each].name != graph_.value(id).name && reference()[each].node != node.name;
    });
  }
  return twins.size() == 1 && input.axes.is_identity() ? Counterpart{twins.front()} : Counterpart();
}

}  // namespace plumb::pairing
