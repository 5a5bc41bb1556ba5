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
  Advice advise(const Export& model) const override;

 private:
  /// A note on how the runtime treats this float graph's types. Empty if none is needed.
  virtual std::string note_on_floats(const Graph& /*typed*/) const { return ""; }
};

}  // namespace plumb
