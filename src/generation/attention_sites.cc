#include "generation/attention_sites.h"

#include <map>
#include <numeric>
#include <set>

#include "graph/match.h"
#include "ops/array/reshape.h"
#include "ops/evaluate.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

constexpr size_t kCacheRank = 4;
constexpr size_t kLengthAxis = 2;

bool computes_in_full(const Node& node) {
  const OpSpec& spec = node.op->spec();
  return spec.accumulator == DType::Float32 && spec.arithmetic == DType::Float32;
}

/// The positions of a cache, as the movements on the way to a product have arranged them.
struct Arrangement {
  Shape cache;
  Tensor places;

  /// Whether each head of queries gets the matrix of its group, with the positions across or down.
  bool is_by_heads(bool is_transposed) const {
    const int64_t length = cache[kLengthAxis];
    const int64_t size = cache.back();
    const Shape matrix = is_transposed ? Shape{size, length} : Shape{length, size};
    const Shape& shape = places.shape();
    if (shape.size() < 3 || Shape(shape.end() - 2, shape.end()) != matrix ||
        places.size() % element_count(cache) != 0) {
      return false;
    }
    const int64_t group = places.size() / element_count(cache);
    const std::vector<int64_t> found = places.to_int64s();
    for (int64_t i = 0; i < places.size(); ++i) {
      const int64_t inner = i % (length * size);
      const int64_t place = is_transposed ? inner % length * size + inner / length : inner;
      if (found[i] != i / (length * size) / group * length * size + place) {
        return false;
      }
    }
    return true;
  }
};

class AttentionFinder {
 public:
  AttentionFinder(const LengthProbe& probe, const DecoderBindings& decoder)
      : probe_(probe), graph_(probe.graph()), decoder_(decoder) {}

  std::optional<std::vector<AttentionSite>> find() && {
    size_t growing = 0;
    for (size_t pair = 0; pair < decoder_.caches.size(); ++pair) {
      if (decoder_.caches[pair].kind == CachePair::Kind::Growing) {
        add_cache(pair);
        ++growing;
      }
    }
    std::vector<AttentionSite> sites;
    std::set<size_t> read;
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      if (std::optional<AttentionSite> site = site_from(id)) {
        read.insert({site->keys.pair, site->values.pair});
        sites.push_back(std::move(*site));
      }
    }
    return read.size() == growing && 2 * sites.size() == growing ? std::optional(sites)
                                                                 : std::nullopt;
  }

 private:
  struct Held {
    CachePath path;
    Arrangement arranged;
  };

  /// The value before any Identity and Cast nodes that lead to `id`. They must lose nothing of
  /// `type` or, by default, of their own input.
  ValueId before_copies(ValueId id, std::optional<DType> type = {}) const {
    while (const NodeMatch copy = NodeMatch::producer(graph_, id).is_any({"Identity", "Cast"})) {
      const DType kept = type.value_or(graph_.value(copy.input(0)).dtype);
      if (const DType to = graph_.value(id).dtype; to != kept && to != DType::Float32) {
        break;
      }
      id = copy.input(0);
    }
    return id;
  }

  /// At a first step, the present tensor is nothing but the new tokens'.
  void add_cache(size_t index) {
    const CachePair& pair = decoder_.caches[index];
    const ValueId held = before_copies(pair.present);
    if (pair.length_axis != kLengthAxis || probe_[held].rank() != kCacheRank ||
        probe_[held].shape[kLengthAxis] != probe_.lengths().total() ||
        carrier_of(probe_[held].dtype) != DType::Float32) {
      return;
    }
    const NodeMatch concat = NodeMatch::producer(graph_, held).is("Concat");
    if (probe_.lengths().past == 0) {
      add_with_sources({index, held});
    } else if (concat && concat->inputs.size() == 2 &&
               before_copies(concat.input(0), probe_[held].dtype) == graph_.inputs()[pair.past]) {
      caches_[held] = {{index, concat.input(1)}, in_order(held)};
    }
  }

  /// Exporters merge two Transposes, so the product may read the keys from before the present.
  void add_with_sources(const CachePath& path) {
    Arrangement arranged = in_order(path.fresh);
    for (ValueId id = path.fresh;;) {
      caches_[id] = {path, arranged};
      const NodeMatch transpose = NodeMatch::producer(graph_, id).is("Transpose");
      if (!transpose) {
        return;
      }
      id = transpose.input(0);
      const std::vector<int64_t> origins =
          arrange(in_order(id), {transpose.id()}).places.to_int64s();
      const std::vector<int64_t> after = arranged.places.to_int64s();
      std::vector<int64_t> before(after.size());
      for (size_t i = 0; i < after.size(); ++i) {
        before[static_cast<size_t>(origins[i])] = after[i];
      }
      arranged.places = Tensor::of(probe_[id].shape, before);
    }
  }

  /// A Slice is no such node, since it may keep everything at first and a window later.
  static bool rearranges(const Node& node) {
    return node.op->traits().role == Role::Rearranges || node.op->is_any({"Expand", "Tile"});
  }

  /// The input that a Cast or a scaling changes, or kNone for another node.
  ValueId converted_by(const Node& node) const {
    if (node.op->is("Cast")) {
      return carrier_of(probe_[node.outputs[0]].dtype) == DType::Float32 ? node.inputs[0] : kNone;
    }
    for (size_t side = 0; side < 2 && node.op->is_any({"Mul", "Div"}); ++side) {
      if (const ValueId factor = node.inputs[1 - side];
          probe_.steady_number(factor) && probe_[factor].rank() <= kCacheRank) {
        return node.inputs[side];
      }
    }
    return kNone;
  }

  Arrangement in_order(ValueId cache) const {
    const Shape& shape = probe_[cache].shape;
    std::vector<int64_t> places(static_cast<size_t>(element_count(shape)));
    std::iota(places.begin(), places.end(), 0);
    return {shape, Tensor::of(shape, places)};
  }

  Arrangement arrange(Arrangement result, const std::vector<NodeId>& movements) const {
    for (const NodeId id : movements) {
      Tensors inputs;
      for (const ValueId input : graph_.node(id).inputs) {
        inputs.push_back(inputs.empty() ? result.places : probe_[input].value);
      }
      result.places = evaluate(graph_.node(id).op, inputs).front();
    }
    return result;
  }

  bool is_worked_out(const Node& node) const {
    return probe_[node.outputs[0]] &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId id) { return id == kNone || probe_[id].value; });
  }

  std::optional<CachePath> path_to(const Node& product, bool is_transposed) const {
    if (!product.op->is("MatMul") || !computes_in_full(product)) {
      return std::nullopt;
    }
    std::vector<NodeId> movements;
    std::vector<NodeId> conversions;
    ValueId id = product.inputs[1];
    while (!caches_.contains(id)) {
      const NodeMatch node = NodeMatch::producer(graph_, id);
      const bool moves = node && rearranges(*node) && is_worked_out(*node);
      if (!node || (id = moves ? node.input(0) : converted_by(*node)) == kNone) {
        return std::nullopt;
      }
      std::vector<NodeId>& list = moves ? movements : conversions;
      list.insert(list.begin(), node.id());
    }
    CachePath path = caches_.at(id).path;
    path.conversions = std::move(conversions);
    const Arrangement arranged = arrange(caches_.at(id).arranged, movements);
    const bool suits = arranged.places.shape() == probe_[product.inputs[1]].shape &&
                       arranged.is_by_heads(is_transposed) && has_rows_by_heads(product);
    return suits ? std::optional(path) : std::nullopt;
  }

  /// Whether the product has a matrix of queries for each of the right's, with a row for each
  /// token.
  bool has_rows_by_heads(const Node& product) const {
    const Shape& left = probe_[product.inputs[0]].shape;
    const Shape& right = probe_[product.inputs[1]].shape;
    if (left.size() != right.size() || !is_by_token(left)) {
      return false;
    }
    const bool shares_one_head = right.size() == 4 && right[1] == 1;
    return std::equal(left.begin(), left.end() - (shares_one_head ? 3 : 2), right.begin());
  }

  /// Batch x heads x tokens x anything, perhaps with the first two as one axis.
  bool is_by_token(const Shape& shape) const {
    return (shape.size() == 3 || (shape.size() == 4 && shape[0] == probe_.batch())) &&
           shape[shape.size() - 2] == probe_.lengths().tokens;
  }

  bool keeps_rows(const Node& node, const Shape& scores) const {
    const Shape& shape = probe_[node.outputs[0]].shape;
    if (!is_by_token(shape) || shape.back() != scores.back() ||
        element_count(shape) != element_count(scores)) {
      return false;
    }
    if (const auto* softmax = dynamic_cast<const Softmax*>(node.op.get())) {
      const SoftmaxRows rows = softmax->rows(shape);
      return node.op->is("Softmax") && computes_in_full(node) && rows.length == shape.back() &&
             rows.inner == 1;
    }
    return node.op->traits().role == Role::Pointwise || node.op->is("Cast") ||
           dynamic_cast<const ReshapingOp*>(node.op.get()) != nullptr;
  }

  std::optional<AttentionSite> site_from(NodeId scoring) const {
    const std::optional<CachePath> keys = path_to(graph_.node(scoring), /*is_transposed=*/true);
    if (!keys) {
      return std::nullopt;
    }
    AttentionSite site{.keys = *keys, .scoring = scoring};
    const ValueId scores = graph_.node(scoring).outputs[0];
    std::set<NodeId> readers;
    for (ValueId last = scores; add_readers(last, readers);) {
      const NodeId id = readers.extract(readers.begin()).value();
      const Node& node = graph_.node(id);
      if (const std::optional<CachePath> values = path_to(node, /*is_transposed=*/false)) {
        site.values = *values;
        site.mixing = id;
        const bool is_closed = readers.empty() && node.inputs[0] == last &&
                               graph_.producer(site.keys.fresh) < id &&
                               graph_.producer(site.values.fresh) < id;
        return is_closed && have_same_heads(site) ? std::optional(site) : std::nullopt;
      }
      if (!keeps_rows(node, probe_[scores].shape)) {
        break;
      }
      site.between.push_back(id);
      last = node.outputs[0];
    }
    return std::nullopt;
  }

  /// Returns whether there are any readers left.
  bool add_readers(ValueId id, std::set<NodeId>& readers) const {
    for (const NodeId reader : graph_.consumers(id)) {
      if (graph_.node(reader).op->traits().role != Role::ReadsShape) {
        readers.insert(reader);
      }
    }
    return !readers.empty();
  }

  bool have_same_heads(const AttentionSite& site) const {
    const Shape& keys = probe_[site.keys.fresh].shape;
    const Shape& values = probe_[site.values.fresh].shape;
    return element_count(keys) > 0 && element_count(values) > 0 && keys[0] == probe_.batch() &&
           std::equal(keys.begin(), keys.end() - 1, values.begin());
  }

  const LengthProbe& probe_;
  const Graph& graph_;
  const DecoderBindings& decoder_;
  std::map<ValueId, Held> caches_;  // by the value that holds all tokens so far
};

}  // namespace

std::optional<std::vector<AttentionSite>> find_attention(const LengthProbe& probe,
                                                         const DecoderBindings& decoder) {
  return AttentionFinder(probe, decoder).find();
}

}  // namespace plumb
