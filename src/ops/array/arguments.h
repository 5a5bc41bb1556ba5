#pragma once

// Checks and readers for the arguments that many operators have in common.

#include <array>
#include <string_view>
#include <vector>

#include "graph/op.h"
#include "ops/op_reader.h"

namespace plumb {

/// One entry for each axis of a tensor, without allocating. Entries beyond its rank mean nothing.
template <typename T>
using PerAxis = std::array<T, kMaxRank>;

enum class TypeClass { Any, Number, Float, Integer, Index, Bool };

/// Fails unless input `position` is absent or of that class. Index means int32 or int64.
void require_class(InputTypes inputs, size_t position, TypeClass expected);

/// Fails unless input `position` is absent or has the type of input `model`.
void require_same_type(InputTypes inputs, size_t model, size_t position);

/// Fails unless every input is present and of one type.
void require_one_type(InputTypes inputs);

/// Fails unless `input` is absent or has exactly one element.
void require_single(const Operand& input, std::string_view name);

/// An element of an int32 or int64 tensor.
int64_t integer_at(const Tensor& integers, int64_t position);

/// An index that may count from the end, as one from the start. Fails if out of range.
int64_t resolve_index(int64_t index, const Shape& shape, size_t axis);

/// The axes that `axes` lists, counted from the start; without it, the first `count`. Fails if
/// one is out of range or listed twice.
PerAxis<size_t> resolve_axes(const Tensor& axes, size_t count, size_t rank);

/// Whether `axes` lists each axis of a tensor of that rank. Fails as `resolve_axes` does.
PerAxis<bool> listed_axes(const Tensor& axes, size_t rank);

/// "[1, -1, 4]", for a list that is not quite a shape.
std::string bracketed(std::span<const int64_t> numbers);

/// A tensor seen as three axes, of which the middle one is `axis`.
struct AroundAxis {
  AroundAxis(const Shape& shape, size_t axis);

  /// Lines run along the axis, and are numbered in row-major order.
  int64_t line_count() const { return length == 0 ? 0 : outer * inner; }
  int64_t line_start(int64_t line) const { return line / inner * length * inner + line % inner; }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// A list of integers that is an attribute in old opsets and an input in newer ones.
class IntegerList {
 public:
  struct Spelling {
    std::string_view attribute;
    size_t input;
    int input_since;  ///< The first opset in which it is an input.
    bool is_required = false;
  };

  IntegerList(OpReader& reader, Spelling spelling);

  /// For the type rule.
  void check(InputTypes inputs) const;

  /// The list, or an absent tensor if it was left out.
  const Tensor& in(Operands inputs) const;
  const Tensor& in(Inputs inputs) const;

 private:
  Spelling spelling_;
  bool is_input_;
  Tensor attribute_;
};

}  // namespace plumb
