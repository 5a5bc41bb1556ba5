#pragma once

// Attention over a cache that is cut into pages, so that it grows without being copied.

#include <span>

#include "kernels/attention.h"

namespace plumb {

/// A page holds some positions of every head: for each in turn its keys and then its values, in
/// the panels that a product reads.
struct PageLayout {
  static constexpr int64_t kPositions = 64;

  PageLayout(int64_t head_count, int64_t key_size, int64_t value_size)
      : heads(head_count),
        keys(Panels::of(key_size, kPositions)),
        values(Panels::of(kPositions, value_size)) {}

  int64_t head_size() const { return keys.size() + values.size(); }
  int64_t size() const { return heads * head_size(); }

  int64_t heads;  ///< Those that have keys, through the whole batch.
  Panels keys;
  Panels values;
};

/// The keys and values of some new tokens, each heads x tokens x size.
struct NewTokens {
  const float* keys = nullptr;
  const float* values = nullptr;
  int64_t first = 0;  ///< The position of the first of them.
  int64_t count = 0;
};

void write_to_pages(const PageLayout& layout, std::span<float* const> pages,
                    const NewTokens& tokens);

/// For each head, (stages of Q K) V, with the bits that `Attention` gives.
struct PagedAttention {
  int64_t scratch_size() const;
  void run(ThreadPool& pool) const;

  const PageLayout& layout;
  std::span<float* const> pages;
  int64_t length = 0;
  int64_t rows = 0;  ///< The queries of all the heads that share one head's keys.
  const std::vector<RowStage>& stages;
  const std::byte* const* sources = nullptr;
  const float* queries = nullptr;
  float* results = nullptr;
  float* scratch = nullptr;  ///< `scratch_size()` floats for each thread.
};

}  // namespace plumb
