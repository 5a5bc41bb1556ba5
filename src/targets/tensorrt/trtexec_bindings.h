#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/npz.h"
#include "graph/graph.h"
#include "targets/tensorrt/trtexec_help.h"

namespace plumb {

/// Carries a graph's inputs to trtexec and its outputs back, through files in its working folder.
class TrtexecBindings {
 public:
  /// The graph and the help must outlive it.
  TrtexecBindings(const Graph& graph, const TrtexecHelp& help, std::string folder);

  /// Writes the inputs' files, and returns the flags that name them and give their shapes.
  std::vector<std::string> write_inputs(const std::vector<Operand>& inputs) const;

  /// The flag that makes trtexec write the outputs.
  std::string output_flag() const;

  /// Changes to JSON if the last run left an output whose size depends on data, which a raw file
  /// cannot hold. Returns whether it did, and so whether the run must be repeated.
  bool fall_back_to_json();

  /// Removes every file but `kept`, so that none can be taken for the next sample's.
  NamedTensors take_outputs(std::string_view kept) const;

 private:
  NamedTensors read_json(const std::string& path) const;

  const Graph& graph_;
  const TrtexecHelp& help_;
  std::string folder_;
  bool dumps_raw_;
};

}  // namespace plumb
