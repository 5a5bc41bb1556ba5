#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "candidates/candidate.h"
#include "candidates/session.h"
#include "candidates/workspace.h"

namespace plumb {

/// Some or all of one sample's tensors, by their names in the graph. Any float type will do.
using Recording = std::map<std::string, Tensor>;

/// The recorded values of `tensors`, absent for kNone.
Tensors pick_recorded(const Graph& graph, const std::vector<ValueId>& tensors,
                      const Recording& recording);

/// Tensors that were computed elsewhere. The graph must outlive it.
class RecordedCandidate : public Candidate {
 public:
  using Recorder = std::function<Recording(size_t sample)>;

  RecordedCandidate(const Graph& graph, Recorder recorder)
      : graph_(graph), recorder_(std::move(recorder)) {}

  const Graph& graph() const final { return graph_; }
  std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& values) override;
  Tensors run(size_t id, const Sample& sample) final;
  bool keeps_shapes() const final { return false; }

 private:
  const Graph& graph_;
  Recorder recorder_;
  std::vector<ValueId> values_;
};

/// A typed graph as a runtime is given it.
struct ExportedModel {
  Graph graph;
  std::shared_ptr<const SourceFile> source;  ///< If it is the user's file, unchanged.
};

/// Another runtime, which runs all the workspace's samples in one build. A tensor inside one of the
/// file's operators, such as the boxes that enter its suppression, is computed by plumb from the
/// runtime's tensors before it.
class RuntimeCandidate final : public RecordedCandidate {
 public:
  RuntimeCandidate(const ExportedModel& model, RuntimeSession& session, Workspace& workspace);

  std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& values) override;

 private:
  Recording recording_of(size_t sample);

  const SourceFile* source_;
  RuntimeSession& session_;
  Workspace& workspace_;
  std::optional<Engine> inside_;  // from the file's tensors to those that it lacks
};

}  // namespace plumb
