#pragma once

// What each command adds to the page of --html. All of these do nothing unless one was asked for.

#include "buffers/diff.h"
#include "cli/command.h"
#include "compare/accuracy/scorer.h"
#include "diagnose/fix.h"
#include "diagnose/integers/fix.h"

namespace plumb::cli {

/// The graph around the findings. It runs nothing, so it suits results from another runtime.
void draw_graph(const Invocation& invocation, const Graph& graph);

/// For layers that were measured, but are not in the report.
void draw_layers(const Invocation& invocation, const std::vector<LayerRow>& layers);

void draw_diff(const Invocation& invocation, const DiffResult& result);

/// `plan` is null at a float precision, and for a model that arrives quantized.
void draw_check(const Invocation& invocation, const Graph& model, const IntegerPlan* plan,
                const CheckOptions& options, const CheckResult& result, Workspace& workspace);

void draw_fix(const Invocation& invocation, const Graph& model, const CheckOptions& options,
              const FixResult& result, Workspace& workspace);
void draw_fix(const Invocation& invocation, const IntegerPlan& plan, const IntegerFix& result,
              Workspace& workspace);

/// The names are those of the two models, such as "float" and "int8".
void draw_accuracy(const Invocation& invocation, const AccuracyScorer& scorer,
                   const std::optional<AccuracyChange>& change, const std::string& reference_name,
                   const std::string& engine_name);

}  // namespace plumb::cli
