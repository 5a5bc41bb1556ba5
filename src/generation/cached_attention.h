#pragma once

#include "generation/kv_cache.h"
#include "generation/score_stages.h"

namespace plumb {

/// An operator that adds a step's keys and values to `layer`, and attends to all of them. Its
/// inputs are the queries, those keys and values, and the operands of the stages. It has state, and
/// so serves one generation. The cache and the pool must outlive it.
OpPtr make_cached_attention(KvCache& cache, KvCache::Layer& layer, ScoreStages stages,
                            DType result_type, ThreadPool& pool);

}  // namespace plumb
