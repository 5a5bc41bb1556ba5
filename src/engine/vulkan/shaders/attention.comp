#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"

// A workgroup takes a few queries of one head through both products, so their scores never leave
// shared memory. They are kept whole, since the plan may round the probabilities: a running softmax
// would round them before it knows their sum.

struct Arguments {
  uint heads;
  uint queries;
  uint keys;
  uint depth;
  uint value_size;
};

#include "common.glsl"

layout(constant_id = 1) const uint kThreadQueries = 8;
layout(constant_id = 2) const uint kPitch = 64;  // In quads of keys.

const uint kBlocks = 4;
const uint kQueries = kBlocks * kThreadQueries;
const uint kQueryThreads = kThreads / kQueries;
const uint kQuery = 1, kKey = 2, kValue = 3;

shared vec4 scores[kQueries * kPitch];
shared vec4 parts[kThreads];

uint head;
uint first_query;

// Queries beyond the last repeat it, and are never stored.
uint row_of(uint query) {
  return head * arguments.queries + min(first_query + query, arguments.queries - 1);
}

uint key_row(uint key) {
  return head * arguments.keys + min(key, arguments.keys - 1);
}

void score(uint block, uint key) {
  ivec4 key_starts;
  [[unroll]] for (uint j = 0; j < 4; ++j) {
    key_starts[j] = row_start(kKey, key_row(key + j));
  }
  int query_starts[kThreadQueries];
  vec4 sums[kThreadQueries];
  [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
    query_starts[i] = row_start(kQuery, row_of(block + i));
    sums[i] = vec4(0);
  }
  for (uint at = 0; at < arguments.depth; at += 4) {
    const bvec4 are_real = lanes_before(at, arguments.depth);
    mat4 keys;
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      keys[j] = mix(vec4(0), load_from(kKey, key_starts[j], at), are_real);
    }
    [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
      sums[i] += mix(vec4(0), load_from(kQuery, query_starts[i], at), are_real) * keys;
    }
  }
  [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
    scores[(block + i) * kPitch + key / 4] = sums[i];
  }
}

// The threads of a query swap what each has found.
vec4 over_query(vec4 part, const bool is_max) {
  barrier();
  parts[gl_LocalInvocationID.x] = part;
  barrier();
  const uint first = gl_LocalInvocationID.x / kQueryThreads * kQueryThreads;
  vec4 whole = parts[first];
  [[unroll]] for (uint i = 1; i < kQueryThreads; ++i) {
    whole = is_max ? larger(whole, parts[first + i]) : whole + parts[first + i];
  }
  whole = is_max ? larger(whole, whole.yxwz) : whole + whole.yxwz;
  return (is_max ? larger(whole, whole.zwxy) : whole + whole.zwxy).xxxx;
}

void softmax() {
  const uint query = gl_LocalInvocationID.x / kQueryThreads;
  const uint first_key = 4 * (gl_LocalInvocationID.x % kQueryThreads);
#define EACH_KEY for (uint key = first_key; key < arguments.keys; key += 4 * kQueryThreads)
#define SCORE scores[query * kPitch + key / 4]
  vec4 peak = vec4(-kInfinity);
  EACH_KEY {
    const vec4 x = formula_0(SCORE, row_of(query), key);
    SCORE = mix(vec4(-kInfinity), x, lanes_before(key, arguments.keys));
    peak = larger(peak, SCORE);
  }
  peak = over_query(peak, true);
  vec4 total = vec4(0);
  EACH_KEY {
    SCORE = exp_of(SCORE - peak);
    total += SCORE;
  }
  total = over_query(total, false);
  EACH_KEY {
    const vec4 x = formula_1(SCORE / total, row_of(query), key);
    SCORE = mix(vec4(0), x, lanes_before(key, arguments.keys));
  }
}

void weigh_values(uint block, uint column) {
  vec4 sums[kThreadQueries];
  [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
    sums[i] = vec4(0);
  }
  for (uint key = 0; key < arguments.keys; key += 4) {
    mat4 values;
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      const vec4 value = load(kValue, key_row(key + j), column);
      values[j] = mix(vec4(0), value, bvec4(key + j < arguments.keys));
    }
    [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
      sums[i] += values * scores[(block + i) * kPitch + key / 4];
    }
  }
  [[unroll]] for (uint i = 0; i < kThreadQueries; ++i) {
    if (first_query + block + i < arguments.queries) {
      const uint row = row_of(block + i);
      store(row, column, arguments.value_size, formula_2(sums[i], row, column));
    }
  }
}

void main() {
  const uint tiles = divide_up(arguments.queries, kQueries);
  head = workgroup_index() / tiles;
  first_query = (workgroup_index() - head * tiles) * kQueries;
  if (head >= arguments.heads) {
    return;
  }
  const uint key_quads = divide_up(arguments.keys, 4);
  for (uint i = gl_LocalInvocationID.x; i < kBlocks * key_quads; i += kThreads) {
    score(i / key_quads * kThreadQueries, 4 * (i % key_quads));
  }
  barrier();
  softmax();
  barrier();
  const uint value_quads = divide_up(arguments.value_size, 4);
  for (uint i = gl_LocalInvocationID.x; i < kBlocks * value_quads; i += kThreads) {
    weigh_values(i / value_quads * kThreadQueries, 4 * (i % value_quads));
  }
}
