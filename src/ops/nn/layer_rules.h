#pragma once

// What the type and shape rules of network layers share. A `what` names a tensor as a message
// would: "the bias".

#include <optional>
#include <string_view>
#include <vector>

#include "graph/op.h"

namespace plumb {

class OpReader;

namespace nn {

/// The largest size that an attribute may give. Two of them multiply without overflow.
inline constexpr int64_t kMaxAttributeSize = int64_t{1} << 30;

/// `value`, which attribute `name` gave. Fails unless it is from `least` to kMaxAttributeSize.
int64_t checked_size(std::string_view name, int64_t value, int64_t least = 1);

/// A checked size. Without a fallback, the attribute is required.
int64_t read_size(OpReader& reader, std::string_view name, std::optional<int64_t> fallback = {},
                  int64_t least = 1);

/// A list of checked sizes, empty if the attribute is absent.
std::vector<int64_t> read_sizes(OpReader& reader, std::string_view name, int64_t least = 1);

/// Fails if a layer that is spelled out step by step would take too many of them.
void require_few_steps(int64_t steps);

/// The type that the inputs at `positions` share, where they are present.
DType shared_type(InputTypes inputs, std::initializer_list<size_t> positions);
DType shared_float_type(InputTypes inputs, std::initializer_list<size_t> positions);

/// Fail unless each input at `positions` is absent or of that kind.
void require_floats(InputTypes inputs, std::initializer_list<size_t> positions);
void require_integers(InputTypes inputs, std::initializer_list<size_t> positions);

/// Fails as Unsupported if the input at `position`, whose name is `name`, is present.
void refuse_input(InputTypes inputs, size_t position, std::string_view name);

/// Fails as Unsupported unless an integer attribute is absent, or has the value `only`.
void refuse_option(OpReader& reader, std::string_view name, int64_t only = 0);

void require_rank(std::string_view what, const Shape& shape, size_t rank);
void require_least_rank(std::string_view what, const Shape& shape, size_t rank);
void require_shape(std::string_view what, const Shape& shape, const Shape& expected);

/// Fails unless `shape` broadcasts to `target` without enlarging it.
void require_broadcast(std::string_view what, const Shape& shape, const Shape& target);

/// `total / parts`. Fails unless it divides: "the 10 input channels do not split into 3 groups".
int64_t split_evenly(int64_t total, std::string_view items, int64_t parts, std::string_view into);

/// The sizes of the axes before `axis`, and of those from it on.
Shape axes_before(const Shape& shape, size_t axis);
Shape axes_from(const Shape& shape, size_t axis);

Shape concatenated(Shape front, const Shape& back);

/// `shape`, with leading ones to make up `rank`.
Shape with_rank(const Shape& shape, size_t rank);

/// begin, begin + 1, ..., end - 1.
std::vector<int64_t> counting(size_t begin, size_t end);

/// For each element of `target`, the element of `source` that broadcasting puts there.
std::vector<int64_t> broadcast_offsets(const Shape& source, const Shape& target);

}  // namespace nn
}  // namespace plumb
