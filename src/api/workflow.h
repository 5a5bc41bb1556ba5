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

namespace plumb {

struct CheckResult;

/// Such as "0.1.0".
const char* release();

/// What the JSON of every job begins with.
Json start_report(const std::string& command);

/// Simplifies a model, unless it is an engine and so has been already.
void simplify_once(Model& model);

Graph with_precision(Graph graph, const PrecisionRequest& request);

void respell(Model& model, int opset);

/// Respells the model, with a note, if ONNX needs a later opset for the precision. That comes
/// before lowering, since an attribute that becomes an input is rounded like one.
void respell_for(Model& model, const PrecisionRequest& request);

enum class FileKind { Onnx, Engine };

/// By the name's extension. Fails on any other.
FileKind kind_to_write(const std::string& path);

/// Writes a typed model, whole or not at all. Returns notes on what the file cannot express.
std::vector<std::string> save_model(Model model, const std::string& path);

/// Records the hash of the model's own file. An engine keeps that of its source.
void record_source(Model& model, std::span<const std::byte> file);

/// Notes it if an engine was not built from `reference`.
void note_other_source(Model& engine, std::span<const std::byte> reference, std::string_view name);

/// Whether an output was not finite, which no pass mark excuses.
bool forbids_building(const CheckResult& result);

/// These fail, naming `option`, on a number outside its range.
void require_pass_mark(std::optional<double> db, std::string_view option);
void require_headroom(double factor, std::string_view option);

}  // namespace plumb
