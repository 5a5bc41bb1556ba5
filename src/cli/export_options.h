#pragma once

// What `fix`, `build` and `convert` share: they write a typed model.

#include "api/workflow.h"
#include "cli/command.h"
#include "graph/model.h"

namespace plumb::cli {

/// -o, --opset, --for and --calibration-cache.
OptionGroup export_options(const std::string& file);

/// Fails, before any work is done, if -o is not a file of those kinds that may be written.
void require_exportable(const Arguments& arguments, const std::vector<FileKind>& kinds);

Option force_option();

void say_not_written(Terminal& out);

/// Whether a model with that outcome is to be written. For one that failed, it says which.
bool may_write(Outcome outcome, const Invocation& invocation);
ExitStatus status_of_writing(Outcome outcome, const Arguments& arguments);

/// Says that there is no data to check on. Fails if any of those options is given.
void admit_no_check(const Invocation& invocation, const std::vector<std::string>& idle_options);

/// If -o names an engine file, gives the model what that records: the source's hash, and the flags
/// for pictures.
void record_origin(Model& model, const Arguments& arguments);

/// Respells the model for the opset that was asked for, or that the chosen precision needs. That
/// comes before lowering, since an attribute that becomes an input is rounded like one.
void choose_opset(Model& model, const Arguments& arguments);

/// Writes the model, whose notes gain those on what ONNX cannot express.
void write_model(Model& model, const Invocation& invocation);

/// The same, in the form that the runtime of --for needs. A plan is put in it when it is adopted.
void write_float_model(Model& model, const Invocation& invocation);

/// Prints how to load the typed graph in the runtime of --for.
void advise_on_runtime(const Graph& graph, const Invocation& invocation,
                       std::vector<std::string>& notes);

}  // namespace plumb::cli
