#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "candidates/judging.h"
#include "candidates/known_results.h"
#include "data/samples.h"
#include "engine/engine.h"
#include "precision/lower.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {

/// Told what is being done and how far it has come. `total` is 0 where that is not known.
using ProgressCallback = std::function<void(std::string_view stage, size_t done, size_t total)>;

/// Positions in the user's samples.
using SampleIds = std::vector<size_t>;

/// A derived sample may be no valid input: an index can be out of range, or a size zero.
template <typename Run>
auto unless_invalid(const Run& run) -> std::optional<decltype(run())> {
  try {
    return run();
  } catch (const Error& error) {
    if (is_over_memory(error)) {
      throw;
    }
    return std::nullopt;
  }
}

/// A length that rounding has changed may be one at which the model cannot run.
inline bool may_be_of_length(const Error& error) {
  return error.kind() == ErrorKind::BadShape || error.kind() == ErrorKind::Limit;
}

/// A device lacks a feature or memory, or has been lost. That says nothing of the variant that it
/// was running, so whatever runs one there lets such an error through.
inline bool may_be_of_device(const Error& error) {
  return error.kind() == ErrorKind::Unsupported || error.kind() == ErrorKind::Io ||
         is_over_memory(error);
}

/// What all runs on one model share: its samples, the threads, and its weights in every form that
/// has been needed, so that a further variant of the model costs little more than running it.
class Workspace {
 public:
  /// The samples were read for `model`. They and the pool must outlive the workspace.
  Workspace(const Graph& model, const Samples& samples, ThreadPool& pool,
            ProgressCallback progress = {}, Judging judging = {});

  const Samples& samples() const { return samples_; }
  SampleIds all_samples() const;
  const Judging& judging() const { return judging_; }

  /// Keeps a sample that plumb has made, and gives it an id past the user's. It is not among
  /// `samples` or `all_samples`, so only those who know the id run it.
  size_t add_derived(Sample sample);

  /// One of the user's samples, or a derived one.
  Sample load(size_t id) const;

  ThreadPool& pool() const { return pool_; }
  ConstantConverter& constants() { return constants_; }

  const std::shared_ptr<WeightCache>& weights() const { return weights_; }

  /// Those of these values of this graph. Null if there are none.
  std::shared_ptr<const KnownResults> known_results(const Graph& graph,
                                                    const ValueIds& values) const;
  void set_known_results(std::shared_ptr<const KnownResults> known) { known_ = std::move(known); }

  /// Shares the packed weights and known results of another workspace for the same model.
  void share_caches_of(const Workspace& other);

  /// Without Winograd's method, so that observed and unobserved runs have the same bits.
  Engine build(Graph graph, bool fuse = true) const {
    return build_with(std::move(graph), {.fuse = fuse});
  }
  /// The same with those options. A device keeps all its fast paths, since it is judged as it
  /// ships.
  Engine build_with(Graph graph, EngineOptions options) const;
  /// With it, even in an observed run.
  Engine build_as_shipped(Graph graph) const {
    return Engine(std::move(graph), {.weights = weights_, .observed_winograd = true});
  }

  /// For each input of another graph, its place in a sample. Fails if one has none.
  std::vector<size_t> places_of_inputs(const Graph& graph) const;

  /// A sample's tensors in the order and types of another graph's inputs.
  Tensors feed(const Graph& graph, const Sample& sample) const;

  /// Runs the engine on each sample under the observer. `on_sample` sees the sample first, with its
  /// inputs as `feed` gives them. The outputs are added to `results`.
  void observe(const Engine& engine, const SampleIds& samples, std::string_view stage,
               Observer& observer, const std::function<void(const Sample&)>& on_sample = {},
               KnownResults* results = nullptr) const;

  /// Whether no output holds a NaN or an infinity.
  bool is_finite_on(const Engine& engine, const Sample& sample) const;

  /// Tells of progress, and throws Stopped if the job's budget is spent.
  void report(std::string_view stage, size_t done, size_t total) const;

 private:
  std::vector<std::string> input_names_;
  const Samples& samples_;
  std::vector<Sample> derived_;
  ThreadPool& pool_;
  ProgressCallback progress_;
  Judging judging_;
  ConstantConverter constants_;
  std::shared_ptr<WeightCache> weights_ = make_weight_cache();
  std::shared_ptr<const KnownResults> known_;
};

}  // namespace plumb
