// A team is the threads that share one row: a whole workgroup or, for short rows, a single thread.

layout(constant_id = 10) const bool kIsAlone = false;

const uint kTeamSize = kIsAlone ? 1 : kThreads;

const uint kSum = 0, kSumOfMagnitudes = 1, kSumOfSquares = 2, kMax = 3, kMin = 4;

uint team_index() {
  return kIsAlone ? thread_index() : workgroup_index();
}

uint place_in_team() {
  return kIsAlone ? 0 : gl_LocalInvocationID.x;
}

vec4 start_of(const uint fold) {
  return vec4(fold == kMax ? -kInfinity : fold == kMin ? kInfinity : 0);
}

vec4 term_of(const uint fold, vec4 x) {
  return fold == kSumOfMagnitudes ? abs(x) : fold == kSumOfSquares ? x * x : x;
}

vec4 folded(const uint fold, vec4 a, vec4 b) {
  return fold == kMax ? larger(a, b) : fold == kMin ? smaller(a, b) : a + b;
}

// A subgroup's extremes pass over NaN.
vec4 over_subgroup(const uint fold, vec4 x) {
  if (fold != kMax && fold != kMin) {
    return subgroupAdd(x);
  }
  const vec4 numbers = mix(x, start_of(fold), is_nan(x));
  return mix(fold == kMax ? subgroupMax(numbers) : subgroupMin(numbers), vec4(kNaN),
             subgroupOr(is_nan(x)));
}

shared vec4 of_subgroups[kThreads];

// Gives every thread the result. All of them must call it.
vec4 over_team(const uint fold, vec4 x) {
  if (kIsAlone) {
    return x;
  }
  x = over_subgroup(fold, x);
  barrier();
  if (subgroupElect()) {
    of_subgroups[gl_SubgroupID] = x;
  }
  barrier();
  x = of_subgroups[0];
  for (uint i = 1; i < gl_NumSubgroups; ++i) {
    x = folded(fold, x, of_subgroups[i]);
  }
  return x;
}

// The same, and over the four lanes too.
vec4 over_row(const uint fold, vec4 x) {
  x = folded(fold, x, x.yxwz);
  return over_team(fold, folded(fold, x, x.zwxy).xxxx);
}
