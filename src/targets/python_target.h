#pragma once

#include <memory>
#include <string>

#include "targets/target.h"

namespace plumb {

/// A target that python/runners/run_model.py runs on an x86 or ARM host.
class PythonTarget : public Target {
 public:
  std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                        const TemporaryFolder& scratch) const final;
  Advice advise(const Export& model) const final;

 private:
  /// Empty if there is nothing to say.
  virtual std::string note_on_floats(const Graph& typed) const = 0;
};

}  // namespace plumb
