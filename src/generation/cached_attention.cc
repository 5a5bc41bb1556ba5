#include "generation/cached_attention.h"

#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

/// The engine plans up to a DynamicOp and on from it, so no plan ever sees the cache's length.
class CachedAttention final : public DynamicOp {
 public:
  CachedAttention(KvCache& cache, KvCache::Layer& layer, ScoreStages stages, DType result_type,
                  ThreadPool& pool)
      : DynamicOp({.type = "CachedAttention", .domain = std::string(kInternalDomain)}),
        cache_(cache),
        layer_(layer),
        stages_(std::move(stages)),
        result_type_(result_type),
        pool_(pool) {}

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {result_type_}; }

  Tensors run(Inputs inputs, BodyRunner& /*runner*/) const override {
    const PageLayout& layout = layer_.layout;
    const StepLengths step = cache_.step();
    const Tensor& queries = inputs[kQueries];
    require_sizes(inputs);
    write_to_pages(layout, layer_.pages,
                   {floats_of(inputs[kKeys]), floats_of(inputs[kValues]), step.past, step.tokens});

    const int64_t rows = queries.size() / layout.keys.depth;
    const int64_t batch = inputs[kKeys].shape().front();
    stages_.bind({batch, rows / batch / step.tokens, step.tokens, step.total()},
                 {inputs.begin() + kFirstOperand, inputs.end()});
    Shape shape = queries.shape();
    shape.back() = layout.values.columns;
    Tensor result = Tensor::uninitialized(DType::Float32, std::move(shape));
    PagedAttention attention{.layout = layout,
                             .pages = layer_.pages,
                             .length = step.total(),
                             .rows = rows / layout.heads,
                             .stages = stages_.stages(),
                             .sources = stages_.sources(),
                             .queries = floats_of(queries),
                             .results = result.mutable_values<float>().data()};
    attention.scratch = cache_.scratch(attention.scratch_size() * pool_.threads());
    attention.run(pool_);
    return {std::move(result)};
  }

  int64_t macs(Inputs inputs) const override {
    const PageLayout& layout = layer_.layout;
    const int64_t rows = inputs[kQueries].size() / layout.keys.depth;
    return rows * cache_.step().total() * (layout.keys.depth + layout.values.columns);
  }

 private:
  enum Input : size_t { kQueries, kKeys, kValues, kFirstOperand };

  static const float* floats_of(const Tensor& tensor) { return tensor.values<float>().data(); }

  /// The shapes were seen only at a few lengths, and the kernels rely on them.
  void require_sizes(Inputs inputs) const {
    const PageLayout& layout = layer_.layout;
    const int64_t rows = layout.heads * cache_.step().tokens;
    const Tensor& queries = inputs[kQueries];
    if (inputs[kKeys].size() != rows * layout.keys.depth ||
        inputs[kValues].size() != rows * layout.values.columns || queries.size() == 0 ||
        queries.size() % inputs[kKeys].size() != 0 || queries.shape().back() != layout.keys.depth) {
      fail(ErrorKind::BadShape, "queries of {}, keys of {} and values of {} do not fit the cache",
           to_string(queries.shape()), to_string(inputs[kKeys].shape()),
           to_string(inputs[kValues].shape()));
    }
  }

  KvCache& cache_;
  KvCache::Layer& layer_;
  mutable ScoreStages stages_;
  DType result_type_;
  ThreadPool& pool_;
};

}  // namespace

OpPtr make_cached_attention(KvCache& cache, KvCache::Layer& layer, ScoreStages stages,
                            DType result_type, ThreadPool& pool) {
  return std::make_shared<CachedAttention>(cache, layer, std::move(stages), result_type, pool);
}

}  // namespace plumb
