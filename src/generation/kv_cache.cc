#include "generation/kv_cache.h"

namespace plumb {

KvCache::Layer& KvCache::add_layer(size_t number, const PageLayout& layout) {
  return layers_.try_emplace(number, Layer{layout}).first->second;
}

int64_t KvCache::bytes_for(int64_t tokens) const {
  int64_t floats = 0;
  for (const auto& [number, layer] : layers_) {
    floats += layer.layout.size() * divide_up(tokens, PageLayout::kPositions);
  }
  return floats * int64_t{sizeof(float)};
}

void KvCache::begin_step(StepLengths lengths) {
  step_ = lengths;
  for (auto& [number, layer] : layers_) {
    while (std::ssize(layer.pages) * PageLayout::kPositions < lengths.total()) {
      Tensor& page = pages_.emplace_back(DType::Float32, Shape{layer.layout.size()});
      layer.pages.push_back(page.mutable_values<float>().data());
    }
  }
}

float* KvCache::scratch(int64_t size) {
  if (!scratch_ || scratch_.size() < size) {
    scratch_ = Tensor::uninitialized(DType::Float32, {2 * size});
  }
  return scratch_.mutable_values<float>().data();
}

}  // namespace plumb
