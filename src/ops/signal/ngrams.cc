// TfIdfVectorizer, on integer tokens.

#include <map>

#include "ops/array/arguments.h"
#include "ops/signal/family.h"
#include "support/error.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;

/// Each n-gram of the pool, with the column in which it is counted.
std::map<Integers, int64_t> read_pool(OpReader& reader) {
  if (reader.find<std::vector<std::string>>("pool_strings")) {
    fail(ErrorKind::Unsupported, "a pool of strings is not supported; use integer tokens");
  }
  const auto pool = reader.require<Integers>("pool_int64s");
  const auto columns = reader.require<Integers>("ngram_indexes");
  auto bounds = reader.require<Integers>("ngram_counts");
  bounds.push_back(std::ssize(pool));
  if (bounds.front() < 0 || !std::is_sorted(bounds.begin(), bounds.end())) {
    fail(ErrorKind::Malformed, "'ngram_counts' must rise from 0 to at most {}", pool.size());
  }
  std::map<Integers, int64_t> grams;
  auto column = columns.begin();
  for (size_t size = 1; size < bounds.size(); ++size) {
    const auto length = static_cast<int64_t>(size);
    for (int64_t first = bounds[size - 1]; first < bounds[size]; first += length, ++column) {
      if (first + length > bounds[size] || column == columns.end() || *column < 0 ||
          *column >= kMaxElements) {
        fail(ErrorKind::Malformed,
             "the pool must hold whole n-grams, each with a column in 'ngram_indexes'");
      }
      grams[Integers(pool.begin() + first, pool.begin() + first + length)] = *column;
    }
  }
  if (column != columns.end()) {
    fail(ErrorKind::Malformed, "'ngram_indexes' has more entries than the pool has n-grams");
  }
  return grams;
}

class TfIdfVectorizer final : public PlainOp {
 public:
  explicit TfIdfVectorizer(OpReader& reader)
      : PlainOp(reader.spec()),
        columns_(read_pool(reader)),
        shortest_(reader.require<int64_t>("min_gram_length")),
        most_skipped_(reader.require<int64_t>("max_skip_count")),
        mode_(reader.choice<Mode>("mode",
                                  {{"TF", Mode::Tf}, {"IDF", Mode::Idf}, {"TFIDF", Mode::TfIdf}})),
        weights_(reader.get<std::vector<float>>("weights", {})) {
    const auto longest = reader.require<int64_t>("max_gram_length");
    if (shortest_ < 1 || longest < shortest_ || most_skipped_ < 0) {
      fail(ErrorKind::Malformed, "n-grams cannot have {} to {} tokens and skip up to {}", shortest_,
           longest, most_skipped_);
    }
    for (const auto& [gram, column] : columns_) {
      longest_ = std::max(longest_, std::min(longest, std::ssize(gram)));
      width_ = std::max(width_, column + 1);
    }
    if (!weights_.empty() && std::ssize(weights_) < width_) {
      fail(ErrorKind::Malformed, "there are {} weights for {} columns", weights_.size(), width_);
    }
  }

  Traits traits() const override { return {.float32_only = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Index);
    return {DType::Float32};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    if (shape.size() != 1 && shape.size() != 2) {
      fail(ErrorKind::BadShape, "expected one or more rows of tokens, found a tensor of shape {}",
           to_string(shape));
    }
    shape.back() = width_;
    return {shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Integers tokens = inputs[0].to_int64s();
    const int64_t row_size = inputs[0].shape().back();
    const std::span<float> counts = outputs[0].mutable_values<float>();
    std::fill(counts.begin(), counts.end(), 0.0F);
    for (int64_t row = 0; row * row_size < inputs[0].size(); ++row) {
      count_grams(tokens.data() + row * row_size, row_size, counts.data() + row * width_);
    }
    for (size_t i = 0; mode_ != Mode::Tf && i < counts.size(); ++i) {
      const float weight = weights_.empty() ? 1 : weights_[i % static_cast<size_t>(width_)];
      counts[i] = weight * (mode_ == Mode::Idf ? std::min(counts[i], 1.0F) : counts[i]);
    }
  }

 private:
  enum class Mode { Tf, Idf, TfIdf };

  void count_grams(const int64_t* tokens, int64_t size, float* counts) const {
    Integers gram;
    for (int64_t step = 1; step <= std::min(most_skipped_, size) + 1; ++step) {
      // A single token is the same whatever is skipped, so it counts only once.
      const int64_t shortest = std::max<int64_t>(shortest_, step == 1 ? 1 : 2);
      for (int64_t first = 0; first < size; ++first) {
        gram.clear();
        for (int64_t at = first; at < size && std::ssize(gram) < longest_; at += step) {
          gram.push_back(tokens[at]);
          const auto found = columns_.find(gram);
          if (std::ssize(gram) >= shortest && found != columns_.end()) {
            counts[found->second] += 1;
          }
        }
      }
    }
  }

  std::map<Integers, int64_t> columns_;
  int64_t shortest_;
  int64_t longest_ = 0;
  int64_t most_skipped_;
  int64_t width_ = 0;
  Mode mode_;
  std::vector<float> weights_;
};

}  // namespace

void add_ngram_ops(OpList& list) {
  list.add<TfIdfVectorizer>("TfIdfVectorizer");
}

}  // namespace plumb
