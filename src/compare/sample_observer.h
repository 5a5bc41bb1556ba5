#pragma once

#include <memory>

#include "engine/observer.h"

namespace plumb {

/// An observer that lets several samples run at once. Each run is watched by a fork, and what the
/// forks have seen is handed in sample by sample, so no figure depends on the number of threads.
class SampleObserver : public Observer {
 public:
  /// An observer that has seen no run. It may watch on any thread, and must not outlive this one.
  virtual std::unique_ptr<SampleObserver> fork() = 0;

  /// For a fork, while no other is watching: moves what it has seen to the observer that made it.
  virtual void hand_in() = 0;

  /// Whether it runs the float32 reference beside each run, so that nothing else need do so.
  virtual bool runs_reference() const { return false; }

  /// If so, the reference's outputs for the run that has just ended. It may be asked once for each.
  virtual Tensors reference_outputs() { return {}; }
};

}  // namespace plumb
