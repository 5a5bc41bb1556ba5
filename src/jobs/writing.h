#pragma once

#include <string>

#include "jobs/job.h"

namespace plumb::jobs {

/// `Source` is the format of an IR or a TFLite model, whose constants can be changed.
enum class FileKind { Onnx, Engine, Source };

/// By the name's extension. Fails on any other.
FileKind kind_to_write(const std::string& path);

/// Makes the file's folder, and fails if the file could not be written there.
void require_room_for(const std::string& path);

/// Makes the request collect charts for an HTML page, which the caller will write to `path`. Fails
/// early if `path` is not writable, or holds a file that is not a web page.
void prepare_page_file(Request& request, const std::string& path);

/// Fails, before any work is done, if the request names a file that is not of those kinds, or that
/// may not be written.
void require_writable(const Job& job, std::initializer_list<FileKind> kinds);

/// Converts a float model to the opset that was asked for, or that its precision needs. That comes
/// before lowering, since an attribute that becomes an input is rounded like one.
void choose_opset(Job& job);

/// Converts the model, with a note, if ONNX needs a later opset for it at that precision.
void raise_opset_for(Model& model, const PrecisionRequest& precision);

/// Writes a typed model, whole or not at all. It gains notes on what the file cannot express.
void save_model(Model& model, const std::string& path, FileGuard& guard);

/// Records in the model what an engine file stores: its source's hash and its image preprocessing.
void record_origin(Job& job, Model& model);

/// Makes `typed` the job's result, in the target's export form, and adds the target's advice. It is
/// written to the request's path or else kept in the report. `plan` is null at a float precision.
void deliver(Job& job, Graph typed, const IntegerPlan* plan = nullptr);

/// Delivers a model that has been checked. One that failed is withheld, unless the request forces
/// it.
void deliver_if_sound(Job& job, const ModelUnderTest& model);

/// For a job that has no data: fails on options that need a check, and marks the report unchecked.
void admit_no_check(Job& job);

/// Delivers the model at the request's precision, after `admit_no_check`.
void deliver_unchecked(Job& job);

}  // namespace plumb::jobs
