#include "align/fit_reference.h"

#include <fmt/core.h>

#include <numeric>

#include "align/axis_map.h"
#include "candidates/counterparts.h"
#include "candidates/dumps/dump.h"
#include "graph/decoder_bindings.h"
#include "ops/quantized/real_bindings.h"
#include "ops/shape_walk.h"
#include "passes/raise_opset.h"
#include "support/text.h"

namespace plumb {
namespace {

/// From this opset on, Squeeze and Unsqueeze take their axes as an input.
constexpr int kAdapterOpset = 13;

/// The inputs, or the outputs, of one model.
struct Ports {
  std::vector<std::string> names;
  std::vector<std::optional<Shape>> shapes;  // with guesses for open sizes
};

Ports ports_of(const ShapeWalk& walk, const ValueIds& ids) {
  Ports ports{value_names(walk.graph(), ids)};
  for (const ValueId id : ids) {
    ports.shapes.push_back(walk[id] ? std::optional(walk[id].shape) : std::nullopt);
  }
  return ports;
}

/// Of the ways from one shape to the other, the one that a converter takes.
std::optional<AxisMap> conversion_between(const Shape& from, const Shape& to) {
  const size_t rank = from.size();
  if (rank >= 3 && rank == to.size() && from != to) {
    for (const auto shift : {ptrdiff_t{2}, static_cast<ptrdiff_t>(rank - 1)}) {
      std::vector<int64_t> order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + 1, order.begin() + shift, order.end());
      if (std::equal(order.begin(), order.end(), to.begin(),
                     [&](int64_t axis, int64_t size) { return from[axis] == size; })) {
        return AxisMap{.order = order};
      }
    }
  }
  const std::vector<AxisMap> maps = axis_maps(from, to);
  return !maps.empty() && maps.front().order.empty() ? std::optional(maps.front()) : std::nullopt;
}

/// For each of `own`, its counterpart among `other`: by name, by a name inside a longer one, as
/// "x" is in "serving_default_x:0", and by shape. The rest are kNone.
std::vector<size_t> pair_ports(const Ports& own, const Ports& other) {
  std::vector<size_t> places = match_names(own.names, other.names);
  const auto pair_unique = [&](const auto& fits) {
    for (size_t i = 0; i < places.size(); ++i) {
      std::vector<size_t> free;
      for (size_t j = 0; places[i] == kNone && j < other.names.size(); ++j) {
        if (std::count(places.begin(), places.end(), j) == 0 && fits(i, j)) {
          free.push_back(j);
        }
      }
      places[i] = free.size() == 1 ? free.front() : places[i];
    }
  };
  const auto has_same_shape = [&](size_t i, size_t j) {
    return own.shapes[i] && other.shapes[j] && conversion_between(*own.shapes[i], *other.shapes[j]);
  };
  pair_unique([&](size_t i, size_t j) {
    const std::string a = "_" + plain_name(own.names[i]) + "_";
    const std::string b = "_" + plain_name(other.names[j]) + "_";
    return (a.find(b) != std::string::npos || b.find(a) != std::string::npos) &&
           has_same_shape(i, j);
  });
  pair_unique(has_same_shape);
  return places;
}

/// `own` in the order of their counterparts, so that pairing the lists in order finds them. Those
/// without one fill the gaps. As it is, unless the lists are equally long.
ValueIds in_order_of(const ValueIds& own, const std::vector<size_t>& places, size_t count) {
  if (own.size() != count) {
    return own;
  }
  ValueIds ordered(count, kNone);
  for (const bool is_paired : {true, false}) {
    for (size_t i = 0; i < count; ++i) {
      if ((places[i] != kNone) == is_paired) {
        *(is_paired ? &ordered[places[i]] : &*std::find(ordered.begin(), ordered.end(), kNone)) =
            own[i];
      }
    }
  }
  return ordered;
}

/// A decoder with GroupQueryAttention takes no positions, so its original must count them too.
Graph with_positions_like(const Graph& model, Graph reference) {
  const std::optional<DecoderBindings> own = find_decoder(reference);
  const std::optional<DecoderBindings> other = find_decoder(model);
  if (!own || !other || own->positions == kNone || own->mask == kNone ||
      other->positions != kNone) {
    return reference;
  }
  reference = raise_opset(reference, std::max(reference.opset(), kAdapterOpset));
  ValueIds inputs = reference.inputs();
  Rewrite rewrite(reference);
  Patch patch(rewrite, "positions/");
  const auto cast_to = [](DType type) { return Attributes{{"to", static_cast<int64_t>(type)}}; };
  const ValueId one = patch.constant(Tensor::scalar(int64_t{1}));
  const ValueId mask = patch.apply("Cast", {inputs[own->mask]}, cast_to(DType::Int64));
  const ValueId counts = patch.apply("Max", {patch.apply("CumSum", {mask, one}), one});
  const ValueId length =
      patch.apply("Gather", {patch.apply("Shape", {inputs[own->tokens]}), patch.integers({1})});
  const ValueId newest = patch.apply(
      "Slice",
      {counts, patch.apply("Neg", {length}), patch.integers({kMaxElements}), patch.integers({1})});
  patch
      .apply_into(inputs[own->positions], "Cast", {patch.apply("Sub", {newest, one})},
                  cast_to(own->inputs[own->positions].dtype))
      .insert_before(0);
  inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(own->positions));
  rewrite.set_inputs(std::move(inputs));
  return std::move(rewrite).finish();
}

class Fitting {
 public:
  Fitting(const Graph& reference, const ShapeWalk& model, std::vector<std::string>& notes)
      : reference_(reference),
        model_(model.graph()),
        own_(reference, guess_inputs(reference)),
        other_(model),
        rewrite_(reference),
        notes_(notes) {}

  Graph run() && {
    rewrite_.set_inputs(fit_all(reference_.inputs(), model_.inputs(), &Fitting::fit_input));
    rewrite_.set_outputs(fit_all(reference_.outputs(), model_.outputs(), &Fitting::fit_output));
    Graph fitted = std::move(rewrite_).finish();
    return is_adapted_ && fitted.opset() < kAdapterOpset ? raise_opset(fitted, kAdapterOpset)
                                                         : fitted;
  }

 private:
  ValueIds fit_all(ValueIds own, const ValueIds& other, ValueId (Fitting::*fit)(ValueId, ValueId)) {
    own = in_order_of(own, pair_ports(ports_of(own_, own), ports_of(other_, other)), other.size());
    const std::vector<size_t> places =
        find_counterparts(value_names(reference_, own), value_names(model_, other));
    note_guesses(own, other, places);
    for (size_t i = 0; i < own.size(); ++i) {
      own[i] = places[i] == kNone ? own[i] : (this->*fit)(own[i], other[places[i]]);
    }
    return own;
  }

  void note_guesses(const ValueIds& own, const ValueIds& other, const std::vector<size_t>& places) {
    const std::vector<size_t> by_name =
        match_names(value_names(reference_, own), value_names(model_, other));
    std::vector<std::string> guesses;
    for (size_t i = 0; i < own.size(); ++i) {
      if (by_name[i] != places[i]) {
        guesses.push_back(fmt::format("'{}' with the reference's '{}'",
                                      model_.value(other[places[i]]).name,
                                      reference_.value(own[i]).name));
      }
    }
    if (guesses.size() > 1) {
      notes_.push_back("names differ, so sizes and order have paired " + listed(guesses, 4));
    }
  }

  /// From the reference's layout to the model's.
  AxisMap layout_between(ValueId own, ValueId other, std::string_view role) {
    const std::optional<AxisMap> map =
        own_[own] && other_[other] ? conversion_between(own_[own].shape, other_[other].shape)
                                   : std::nullopt;
    if (map && !map->is_identity()) {
      notes_.push_back(fmt::format(
          "{} '{}' is {} in the model and {} in the reference, which was given the model's layout",
          role, model_.value(other).name, to_string(other_[other].shape),
          to_string(own_[own].shape)));
    }
    return map.value_or(AxisMap());
  }

  /// Spelled out, since a DequantizeLinear would mark the reference as quantized.
  static ValueId as_reals(Patch& patch, ValueId levels, const QuantParams& params) {
    const ValueId x = patch.apply("Cast", {levels}, {{"to", static_cast<int64_t>(DType::Float32)}});
    return patch.apply("Mul", {patch.apply("Sub", {x, patch.scalar(params.zero_point, x)}),
                               patch.scalar(params.scale, x)});
  }

  static ValueId as_levels(Patch& patch, ValueId x, const QuantParams& params) {
    const Tensor zero = Tensor::scalar(params.zero_point).converted(params.type);
    return patch.apply("QuantizeLinear", {x, patch.scalar(params.scale, x), patch.constant(zero)});
  }

  ValueId fit_input(ValueId own, ValueId other) {
    const AxisMap layout = layout_between(own, other, "input");
    const std::optional<QuantParams> given = binding_params(model_, other);
    const std::optional<QuantParams> wanted = binding_params(reference_, own);
    const DType type = reference_.value(own).dtype;
    const bool converts = given != wanted && (given || is_float(model_.value(other).dtype)) &&
                          (wanted || is_float(type));
    if (layout.is_identity() && !converts) {
      return own;
    }
    is_adapted_ = true;
    const ValueId input =
        rewrite_.take_name(own, ":own", converts ? (given ? given->type : DType::Float32) : type);
    rewrite_.set_declared(input, model_.value(other).declared);
    Patch patch(rewrite_, reference_.value(own).name + "/", kAdapterOpset);
    ValueId x = converts && given ? as_reals(patch, input, *given) : input;
    x = layout.inverse().apply(patch, x);
    x = converts && wanted ? as_levels(patch, x, *wanted) : x;
    patch.apply_into(own, "Cast", {x}, {{"to", static_cast<int64_t>(type)}}).insert_before(0);
    return input;
  }

  ValueId fit_output(ValueId own, ValueId other) {
    const AxisMap layout = layout_between(own, other, "output");
    if (layout.is_identity()) {
      return own;
    }
    is_adapted_ = true;
    const ValueId output = rewrite_.take_name(own, ":own", reference_.value(own).dtype);
    rewrite_.set_declared(output, std::nullopt);
    Patch patch(rewrite_, reference_.value(own).name + "/", kAdapterOpset);
    patch.apply_into(output, "Identity", {layout.apply(patch, own)})
        .insert_before(reference_.nodes().size());
    return output;
  }

  const Graph& reference_;
  const Graph& model_;
  ShapeWalk own_;
  const ShapeWalk& other_;
  Rewrite rewrite_;
  std::vector<std::string>& notes_;
  bool is_adapted_ = false;
};

}  // namespace

Graph fit_reference(Graph reference, const Graph& model, std::vector<std::string>& notes) {
  reference = with_positions_like(model, with_real_outputs(std::move(reference)));
  return Fitting(reference, ShapeWalk(model, guess_inputs(model)), notes).run();
}

}  // namespace plumb
