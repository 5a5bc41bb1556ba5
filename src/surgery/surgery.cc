#include "surgery/surgery.h"

#include "surgery/bindings.h"

namespace plumb {

ReplaceResult operate(Graph graph, const Surgery& surgery, const OpenSamples& open,
                      ThreadPool& pool, ProgressCallback progress) {
  if (!surgery.added_outputs.empty()) {
    graph = add_outputs(graph, surgery.added_outputs);
  }
  if (!surgery.new_inputs.empty()) {
    graph = cut_at(graph, surgery.new_inputs);
  }
  if (!surgery.shapes.empty()) {
    graph = fix_input_shapes(graph, surgery.shapes);
  }
  ReplaceResult result;
  if (surgery.replace.replacements.empty()) {
    result.graph = std::move(graph);
  } else {
    Workspace workspace(graph, open(graph), pool, std::move(progress));
    result = replace_blocks(graph, workspace, surgery.replace);
  }
  if (surgery.fold && (result.findings.empty() || surgery.force)) {
    result.graph = fold_with_shapes(result.graph);
  }
  return result;
}

}  // namespace plumb
