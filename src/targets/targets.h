#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "targets/target.h"

namespace plumb {

/// To add a target, add a folder that defines such a function, and list it in targets.cc.
const Target& tensorrt_target();
const Target& openvino_target();
const Target& onnxruntime_target();
const Target& tidl_target();
const Target& litert_target();

/// Without plumb's own.
std::span<const Target* const> vendor_targets();

/// plumb's own for an empty name. Fails on one that is unknown.
const Target& target_named(std::string_view name);

/// The first target whose `trait` equals `value`. One must exist.
const Target& target_with(bool TargetTraits::*trait, bool value = true);

/// The target whose runtime `options` select. Null for exec:COMMAND, or for an unknown runtime.
const Target* target_running(const RuntimeOptions& options);

/// Fails if `options` name no known runtime.
std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                      const TemporaryFolder& scratch);

/// "onnxruntime[:PROVIDER], ... or exec:COMMAND".
std::string runtime_choices();

/// Null unless the file is some vendor's project.
std::unique_ptr<Project> open_project(const std::string& path);

/// As `load_model` does, but the file may also be a vendor's project.
Model load_model_or_project(const std::string& path, const LoadOptions& options);

/// Those of all targets, for `DataOptions` and `DumpOptions`.
SampleFormats sample_formats();
std::vector<const DumpFormat*> dump_formats();

/// The names of the formats in which a dump can be written. The first is plumb's own.
std::vector<std::string> trace_formats();

/// Null for plumb's own. Fails on a name that is unknown.
const DumpFormat* trace_format_named(const std::string& name);

}  // namespace plumb
