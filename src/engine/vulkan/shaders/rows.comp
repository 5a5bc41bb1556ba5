#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"

// What needs a whole row before it can write: a reduction, Softmax, a normalization, the rounding
// of a block to int8, and the statistics of ops/math/summary.h.

struct Arguments {
  uint rows;
  uint columns;
  uint last_columns;  // Those of the last row.
  uint epsilon;       // Its bits.
};

#include "common.glsl"
#include "team.glsl"

const uint kReduce = 0, kSoftmax = 1, kNormalize = 2, kRoundToInt8 = 3, kSummarize = 4,
           kLogSoftmax = 5;
layout(constant_id = 1) const uint kKind = kReduce;
layout(constant_id = 2) const uint kFold = kSum;

const uint kInput = 1;

uint row;
uint columns;
int start;

#define EACH_QUAD(column) \
  for (uint column = 4 * place_in_team(); column < columns; column += 4 * kTeamSize)

// Folds `term`, an expression in x, over the row.
#define FOLD_ROW(result, fold, term)                                                       \
  vec4 result = start_of(fold);                                                            \
  EACH_QUAD(column) {                                                                      \
    const vec4 x = load_from(kInput, start, column);                                       \
    result = folded(fold, result, mix(start_of(fold), term, lanes_before(column, columns))); \
  }                                                                                        \
  result = over_row(fold, result)

#define WRITE_ROW(value)                                         \
  EACH_QUAD(column) {                                            \
    const vec4 x = load_from(kInput, start, column);             \
    store(row, column, columns, formula_0(value, row, column));  \
  }

void reduce() {
  FOLD_ROW(total, kFold, term_of(kFold, x));
  if (place_in_team() == 0) {
    store(row, 0, 1, formula_0(total, row, 0));
  }
}

void softmax() {
  FOLD_ROW(peak, kMax, x);
  FOLD_ROW(total, kSum, exp_of(x - peak));
  const vec4 log_total = log_of(total);
  WRITE_ROW(kKind == kSoftmax ? exp_of(x - peak) / total : x - peak - log_total);
}

// What the first mean has lost is found in the second, so a large mean costs no accuracy.
void normalize() {
  const vec4 count = vec4(columns);
  FOLD_ROW(total, kSum, x);
  const vec4 rough = total / count;
  FOLD_ROW(excess, kSum, x - rough);
  const vec4 mean = rough + excess / count;
  FOLD_ROW(squares, kSum, (x - mean) * (x - mean));
  const vec4 variance = squares / count + uintBitsToFloat(arguments.epsilon);
  const vec4 scale = quotient(vec4(1), sqrt_of(variance));
  WRITE_ROW((x - mean) * scale);
}

vec4 finite_or(vec4 x, float other) {
  return mix(vec4(other), x, is_finite(x));
}

void round_to_int8() {
  FOLD_ROW(peak, kMax, abs(x));
  const vec4 scale = quotient(peak, vec4(127));
  const vec4 factor = finite_or(quotient(vec4(127), peak), 0);
  WRITE_ROW(roundEven(x * factor) * scale);
}

vec4 squared_share(vec4 x, vec4 unit) {
  const vec4 share = mix(quotient(finite_or(x, 0), unit), vec4(0), equal(unit, vec4(0)));
  return share * share;
}

void summarize() {
  FOLD_ROW(least, kMin, finite_or(x, kInfinity));
  FOLD_ROW(most, kMax, finite_or(x, -kInfinity));
  FOLD_ROW(smallest, kMin, mix(finite_or(abs(x), kInfinity), vec4(kInfinity), equal(x, vec4(0))));
  const vec4 unit = finite_or(max(abs(least), abs(most)), 0);
  FOLD_ROW(squares, kSum, squared_share(x, unit));
  FOLD_ROW(nans, kSum, vec4(is_nan(x)));
  FOLD_ROW(finite, kSum, vec4(is_finite(x)));
  if (place_in_team() == 0) {
    store(row, 0, 6, vec4(least.x, most.x, smallest.x, squares.x));
    store(row, 4, 6, vec4(nans.x, columns - finite.x - nans.x, 0, 0));
  }
}

void main() {
  row = team_index();
  if (row >= arguments.rows) {
    return;
  }
  columns = row + 1 == arguments.rows ? arguments.last_columns : arguments.columns;
  start = row_start(kInput, row);
  switch (kKind) {
    case kReduce: reduce(); break;
    case kSoftmax: case kLogSoftmax: softmax(); break;
    case kNormalize: normalize(); break;
    case kRoundToInt8: round_to_int8(); break;
    case kSummarize: summarize(); break;
  }
}
