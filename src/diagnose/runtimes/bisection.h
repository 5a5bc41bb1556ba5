#pragma once

// Experiments on another runtime, all about one sample. Each of them costs a build.

#include <memory>

#include "candidates/session.h"
#include "compare/comparator.h"
#include "compare/replay.h"
#include "diagnose/runtimes/miscompute.h"
#include "diagnose/runtimes/steps.h"
#include "graph/rewrite.h"

namespace plumb {

/// The result of running one graph, with one set of inputs, on the runtime.
struct Trial {
  std::shared_ptr<const Replayer> replayer;
  Tensors inputs;
  std::optional<RuntimeFailure> failure;
  Recording outputs;
  std::vector<LocalError> errors;
  RunRecord second;  ///< On other inputs, to test explanations. Empty unless it was asked for.

  const Graph& graph() const { return replayer->graph(); }
  double worst_db() const;
};

/// Any `second_inputs` are run in the same build, and a failure on them is passed over.
Trial try_graph(Graph graph, const SourceFile* source, Tensors inputs, RuntimeSession& session,
                Workspace& workspace, Tensors second_inputs = {});

/// The trial's errors under `limit_db`, with the explanations that fit its second run too.
std::vector<Miscompute> miscomputes_in(const Trial& trial, double limit_db);

/// How a fault manifests, so that it can be recognized in a smaller model.
struct Symptom {
  std::string failure;  ///< As `RuntimeFailure::what`; empty for a wrong result.
  double under_db = 0;

  bool shows_in(const Trial& trial) const;
};

/// How good the outputs are on one sample.
struct SampleScore {
  double db = kExactDb;
  double agreement = 1;  ///< Of indices and boxes.

  static SampleScore of(const Verdict& verdict, size_t sample);
  bool is_below(const SampleScore& other) const {
    return db < other.db || agreement < other.agreement;
  }
};

class Bisection {
 public:
  /// The session and the comparator must outlive it.
  Bisection(const ExportedModel& model, RuntimeSession& session, Comparator& comparator,
            size_t sample);
  Bisection(const Bisection&) = delete;
  Bisection& operator=(const Bisection&) = delete;

  const Graph& graph() const { return whole_.graph(); }
  const SourceFile* source() const { return source_.get(); }
  const Steps& steps() const { return steps_; }
  RuntimeSession& session() const { return session_; }
  Workspace& workspace() const { return comparator_.workspace(); }
  const Sample& sample() const { return sample_; }
  size_t sample_id() const { return sample_id_; }

  /// plumb's value of a graph input or of a step's result.
  const Tensor& value(ValueId id) const { return values_.at(graph().value(id).name); }

  /// Runs a piece on the runtime, with plumb's values as inputs. Only the tensors that are read
  /// outside the piece are outputs.
  Trial run(const Piece& piece) const { return run(piece, steps_.outputs_of(piece), false); }
  /// The same, and then on another sample or, for want of one, on made-up inputs.
  Trial run_twice(const Piece& piece) const { return run(piece, steps_.outputs_of(piece), true); }
  /// As `run_twice`, with every tensor as an output, which undoes most of a runtime's fusions.
  Trial probe(const Piece& piece) const { return run(piece, steps_.results_of(piece), true); }

  /// The score of the whole model in plumb, with `errors` injected. Tensors keep their ids in a
  /// piece, so a trial's errors can be passed as they are.
  SampleScore score_with(std::span<const LocalError> errors) const;

 private:
  Trial run(const Piece& piece, const std::vector<ValueId>& outputs, bool twice) const;
  Tensors second_inputs(const Graph& part, const Tensors& first) const;
  Graph cut(const Piece& piece, const std::vector<ValueId>& outputs) const;

  Replayer whole_;
  std::shared_ptr<const SourceFile> source_;
  Steps steps_;
  RuntimeSession& session_;
  Comparator& comparator_;
  size_t sample_id_;
  Sample sample_;
  Recording values_;
};

}  // namespace plumb
