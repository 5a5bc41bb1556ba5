#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/samples.h"
#include "graph/graph.h"

namespace plumb {

class Observer;

/// A runtime refused a model, crashed, hung, or gave no results.
struct RuntimeFailure {
  std::string what;     ///< Such as "crashed (Aborted)".
  std::string message;  ///< The end of its output, or its error lines.
  size_t sample = 0;    ///< The first that has no results.
};

/// A source of a model's tensors for each sample, to be compared with the reference's.
class Candidate {
 public:
  Candidate() = default;
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;
  virtual ~Candidate() = default;

  /// The graph that names its tensors. It may be asked for only before `prepare`.
  virtual const Graph& graph() const = 0;

  /// Called once, with the values that `run` is to give. kNone holds the place of one that the
  /// graph lacks.
  virtual std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& values) = 0;

  /// A tensor for each of those values, absent for kNone. They last until the next run.
  virtual Tensors run(size_t id, const Sample& sample) = 0;

  /// False if its tensors may come back as flat buffers, as a device's do.
  virtual bool keeps_shapes() const { return true; }

  /// After `prepare`, another that gives the same tensors, and can run on any thread while this one
  /// and its other twins run. `observer`, if not null, watches it. Null if there can be none.
  virtual std::unique_ptr<Candidate> twin(Observer* /*observer*/) const { return nullptr; }
};

}  // namespace plumb
