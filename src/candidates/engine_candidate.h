#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "candidates/candidate.h"
#include "candidates/reruns.h"
#include "candidates/workspace.h"

namespace plumb {

/// A typed graph that plumb runs itself, with the chosen values as its outputs.
class GraphCandidate : public Candidate {
 public:
  explicit GraphCandidate(Graph graph) : graph_(std::move(graph)) {}

  const Graph& graph() const final { return graph_; }
  std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& values) final;
  Tensors run(size_t id, const Sample& sample) final;

 protected:
  /// For a twin, which is built already and so needs no graph.
  void take_values_of(const GraphCandidate& original) { values_ = original.values_; }

 private:
  virtual void build(Graph graph) = 0;
  virtual Tensors outputs(size_t id, const Sample& sample) = 0;

  Graph graph_;
  std::vector<ValueId> values_;
};

/// Runs the graph on an engine of its own. The workspace and the observer must outlive it.
class EngineCandidate final : public GraphCandidate {
 public:
  struct Options {
    Observer* observer = nullptr;
    bool as_shipped = false;    ///< With every fast kernel that an ordinary run uses.
    EngineOptions engine = {};  ///< Unless `as_shipped`, what `Workspace::build_with` is given.
  };

  EngineCandidate(Graph graph, Workspace& workspace, Options options)
      : GraphCandidate(std::move(graph)), workspace_(workspace), options_(std::move(options)) {}

  /// Null on a device, and if it has an observer of its own, which must see every run.
  std::unique_ptr<Candidate> twin(Observer* observer) const override;

 private:
  void build(Graph graph) override;
  Tensors outputs(size_t id, const Sample& sample) override;

  Workspace& workspace_;
  Options options_;
  std::optional<Engine> engine_;
  std::unique_ptr<Context> context_;
  Tensors inputs_;  // an output may be one of them
};

/// One of a series of variants of a model. It reuses the tensors that it shares with the previous
/// one.
class VariantCandidate final : public GraphCandidate {
 public:
  VariantCandidate(Graph graph, Reruns& reruns)
      : GraphCandidate(std::move(graph)), reruns_(reruns) {}
  ~VariantCandidate() override { reruns_.drop_variant(); }

 private:
  void build(Graph graph) override { reruns_.set_variant(std::move(graph)); }
  Tensors outputs(size_t id, const Sample& sample) override { return reruns_.run(id, sample); }

  Reruns& reruns_;
};

}  // namespace plumb
