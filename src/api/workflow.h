#pragma once

// The steps from a model to a result that the command line and the public interface share, so that
// both give the same bits.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/model.h"
#include "precision/plan.h"
#include "report/json_file.h"
#include "report/terminal.h"
#include "support/file_guard.h"

namespace plumb {

/// Such as "0.1.0".
const char* release();

/// What the JSON of every job begins with.
Json start_report(const std::string& command);

/// Simplifies a model, unless it is an engine and so has been already.
void simplify_once(Model& model);

Graph with_precision(Graph graph, const PrecisionRequest& request);

void convert_opset(Model& model, int opset);

/// Respells the model, with a note, if ONNX needs a later opset for the precision. That comes
/// before lowering, since an attribute that becomes an input is rounded like one.
void convert_opset_for(Model& model, const PrecisionRequest& request);

enum class FileKind { Onnx, Engine };

/// By the name's extension. Fails on any other.
FileKind kind_to_write(const std::string& path);

/// Writes a typed model, whole or not at all. Returns notes on what the file cannot express.
std::vector<std::string> save_model(Model model, const std::string& path, FileGuard& guard);

/// What a typed graph is called: "float16" or "int8" in words, and "fp16" or "int8" in JSON.
std::string format_name_of(const Graph& graph);
std::string precision_name_of(const Graph& graph);

/// Records the hash of the model's files. An engine keeps that of its source.
void record_source(Model& model);

/// Notes it if an engine was not built from `reference`, whose source has been recorded.
void note_other_source(Model& engine, const Model& reference, std::string_view name);

/// What a job that writes a model says first, if it has no data. `advice` is a sentence.
void say_unchecked(Terminal& out, Json& report, std::string_view advice);

/// For a repair with float32 nodes whose runtime is not known. `how` says how to ask for OpenVINO.
std::string note_on_pins(std::string_view how);

/// These fail, naming `option`, on a number outside its range.
void require_pass_mark(std::optional<double> db, std::string_view option);
void require_headroom(double factor, std::string_view option);

}  // namespace plumb
