// Operators that put elements in order. As in NumPy, NaN sorts after every number.

#include "ops/math/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "ops/array/gather.h"
#include "ops/array/strided.h"
#include "ops/math/family.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63U;
constexpr uint64_t kNanKey = ~uint64_t{0};

/// An integer that sorts as `value` does, so that one algorithm serves every type.
template <typename T>
uint64_t sort_key(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) {
      return kNanKey;
    }
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value));
    // Without a branch, since signs cannot be predicted.
    return (bits | kSignBit) ^ (0 - static_cast<uint64_t>(value < 0));
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<uint64_t>(int64_t{value}) ^ kSignBit;
  } else {
    return value;
  }
}

/// Fills `keys` from every `stride`th element of `x`, starting at `first`.
void read_keys(const Tensor& x, int64_t first, int64_t stride, std::span<uint64_t> keys) {
  dispatch_number(x.dtype(), [&]<typename T>(T /*type*/) {
    const T* elements = x.values<T>().data();
    for (uint64_t& key : keys) {
      key = sort_key(elements[first]);
      first += stride;
    }
  });
}

template <typename T>
int64_t find_winner(const T* line, const AroundAxis& around, bool seeks_largest,
                    bool prefers_last) {
  int64_t winner = 0;
  uint64_t best = 0;
  for (int64_t i = 0; i < around.length; ++i) {
    const uint64_t key = sort_key(line[i * around.inner]);
    const bool is_nan = std::is_floating_point_v<T> && key == kNanKey;
    const uint64_t merit = seeks_largest || is_nan ? key : ~key;
    if (merit > best || (merit == best && prefers_last)) {
      winner = i;
      best = merit;
    }
  }
  return winner;
}

/// Always sorted, with equal elements in the order of their indices.
class TopK final : public PlainOp {
 public:
  explicit TopK(OpReader& reader)
      : PlainOp(reader.spec()),
        axis_(reader.get<int64_t>("axis", -1)),
        seeks_largest_(reader.flag("largest", true)) {
    reader.ignore("sorted");
    if (reader.opset() < 10) {
      fixed_count_ = reader.require<int64_t>("k");
    }
  }

  Traits traits() const override { return {.role = Role::Selects, .shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Number);
    require_class(inputs, 1, TypeClass::Index);
    if (fixed_count_.has_value() == (inputs[1] != DType::Undefined)) {
      fail(ErrorKind::Malformed, "'k' must be an attribute before opset 10, and then input 2");
    }
    return {inputs[0], DType::Int64};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[1], "k");
    const int64_t count = fixed_count_ ? *fixed_count_ : inputs[1].value.to_int64();
    Shape shape = inputs[0].shape;
    const size_t axis = resolve_axis(axis_, shape.size());
    if (count < 0 || count > shape[axis]) {
      fail(ErrorKind::BadShape, "cannot take the top {} on axis {} of a tensor of shape {}", count,
           axis, to_string(shape));
    }
    shape[axis] = count;
    return {shape, shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (outputs[0].size() == 0) {
      return;
    }
    const size_t axis = resolve_axis(axis_, inputs[0].rank());
    const AroundAxis from(inputs[0].shape(), axis);
    const AroundAxis to(outputs[0].shape(), axis);
    const ElementCopier copier(inputs[0], outputs[0]);
    std::vector<Ranked> best(static_cast<size_t>(to.length));
    for (int64_t line = 0; line < from.line_count(); ++line) {
      dispatch_number(inputs[0].dtype(), [&]<typename T>(T /*type*/) {
        find_best(inputs[0].values<T>().data() + from.line_start(line), from, best);
      });
      std::sort_heap(best.begin(), best.end());
      for (int64_t i = 0; i < to.length; ++i) {
        const int64_t index = best[static_cast<size_t>(i)].second;
        const int64_t target = to.line_start(line) + i * to.inner;
        copier.copy(from.line_start(line) + index * from.inner, target);
        if (outputs.size() > 1) {
          outputs[1].mutable_values<int64_t>()[static_cast<size_t>(target)] = index;
        }
      }
    }
  }

 private:
  /// A key that is least for the best element, and that element's index.
  using Ranked = std::pair<uint64_t, int64_t>;

  /// Leaves `best` a heap with its worst on top, which most of the line does not beat.
  template <typename T>
  void find_best(const T* line, const AroundAxis& around, std::vector<Ranked>& best) const {
    const uint64_t flip = seeks_largest_ ? ~uint64_t{0} : 0;
    const auto ranked = [&](int64_t i) {
      return Ranked(sort_key(line[i * around.inner]) ^ flip, i);
    };
    int64_t i = 0;
    std::generate(best.begin(), best.end(), [&] { return ranked(i++); });
    std::make_heap(best.begin(), best.end());
    for (; i < around.length; ++i) {
      if (const Ranked next = ranked(i); next.first < best.front().first) {
        replace_worst(best, next);
      }
    }
  }

  static void replace_worst(std::vector<Ranked>& heap, Ranked better) {
    std::pop_heap(heap.begin(), heap.end());
    heap.back() = better;
    std::push_heap(heap.begin(), heap.end());
  }

  int64_t axis_;
  bool seeks_largest_;
  std::optional<int64_t> fixed_count_;
};

using Indices = std::vector<int64_t>;

/// The indices of equal slices along `axis`, in rising order of the slices' values.
std::vector<Indices> group_equal_slices(const Tensor& x, size_t axis) {
  const Tensor numbers = x.converted(x.dtype() == DType::Bool ? DType::UInt8 : x.dtype());
  const AroundAxis around(x.shape(), axis);
  std::map<std::vector<uint64_t>, Indices> slices_by_keys;
  std::vector<uint64_t> keys(static_cast<size_t>(around.line_count()));
  for (int64_t slice = 0; slice < around.length; ++slice) {
    for (int64_t row = 0; row < around.outer; ++row) {
      read_keys(numbers, (row * around.length + slice) * around.inner, 1,
                {keys.data() + row * around.inner, static_cast<size_t>(around.inner)});
    }
    const auto [group, is_new] = slices_by_keys.try_emplace(keys);
    group->second.push_back(slice);
    if (is_new) {
      // The memory account does not see so small an allocation, so each group is counted as this.
      constexpr size_t kGroupBytes = 160;
      make_room(kGroupBytes + keys.size() * sizeof(uint64_t));
    }
  }
  std::vector<Indices> groups;
  groups.reserve(slices_by_keys.size());
  for (auto& [slice_keys, slices] : slices_by_keys) {
    groups.push_back(std::move(slices));
  }
  return groups;
}

class Unique final : public DynamicOp {
 public:
  explicit Unique(OpReader& reader)
      : DynamicOp(reader.spec()),
        axis_(reader.find<int64_t>("axis")),
        is_sorted_(reader.flag("sorted", true)) {}

  Traits traits() const override { return {.role = Role::Selects}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {inputs[0], DType::Int64, DType::Int64, DType::Int64};
  }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    const Tensor x = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].size()});
    const size_t axis = resolve_axis(axis_.value_or(0), x.rank());
    // Each slice gets an index, and an empty tensor can have any number of slices.
    require_within(runner.limits(), DType::Int64, {x.shape()[axis]});
    std::vector<Indices> groups = group_equal_slices(x, axis);
    if (!is_sorted_) {
      std::sort(groups.begin(), groups.end());
    }
    Indices firsts;
    Indices counts;
    Indices inverse(static_cast<size_t>(x.shape()[axis]));
    for (const Indices& group : groups) {
      for (const int64_t slice : group) {
        inverse[static_cast<size_t>(slice)] = std::ssize(firsts);
      }
      firsts.push_back(group.front());
      counts.push_back(std::ssize(group));
    }
    return {take(x, axis, Tensor::vector(firsts)), Tensor::vector(firsts), Tensor::vector(inverse),
            Tensor::vector(counts)};
  }

 private:
  std::optional<int64_t> axis_;
  bool is_sorted_;
};

}  // namespace

ArgExtreme::ArgExtreme(OpReader& reader)
    : PlainOp(reader.spec()),
      axis_(reader.get<int64_t>("axis", 0)),
      keeps_dims_(reader.flag("keepdims", true)),
      prefers_last_(reader.flag("select_last_index")) {}

size_t ArgExtreme::axis(size_t rank) const {
  return resolve_axis(axis_, rank);
}

std::vector<DType> ArgExtreme::output_types(InputTypes inputs) const {
  require_class(inputs, 0, TypeClass::Number);
  return {DType::Int64};
}

std::vector<Shape> ArgExtreme::output_shapes(Operands inputs) const {
  Shape shape = inputs[0].shape;
  const size_t along = axis(shape.size());
  if (shape[along] == 0) {
    fail(ErrorKind::BadShape, "there is nothing to choose on axis {} of a tensor of shape {}",
         along, to_string(shape));
  }
  shape[along] = 1;
  if (!keeps_dims_) {
    shape.erase(shape.begin() + static_cast<ptrdiff_t>(along));
  }
  return {shape};
}

void ArgExtreme::evaluate(Inputs inputs, Outputs outputs) const {
  const Tensor& x = inputs[0];
  const AroundAxis around(x.shape(), axis(x.rank()));
  const bool largest = seeks_largest();
  int64_t line = 0;
  dispatch_number(x.dtype(), [&]<typename T>(T /*type*/) {
    for (int64_t& winner : outputs[0].mutable_values<int64_t>()) {
      const T* first = x.values<T>().data() + around.line_start(line++);
      winner = find_winner(first, around, largest, prefers_last_);
    }
  });
}

void add_ranking_ops(OpList& list) {
  list.add<ArgExtreme>("ArgMax");
  list.add<ArgExtreme>("ArgMin");
  list.add<TopK>("TopK", {1, 2, 2});
  list.add<Unique>("Unique", {1, 1, 4});
}

}  // namespace plumb
