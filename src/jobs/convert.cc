#include <utility>

#include "jobs/loading.h"
#include "jobs/testbed.h"
#include "jobs/writing.h"
#include "passes/simplify.h"
#include "precision/quantized.h"
#include "surgery/surgery.h"

namespace plumb::jobs {
namespace {

Surgery surgery_of(const Request& request) {
  const EditRequest& edits = request.edits;
  Surgery surgery{.added_outputs = edits.added_outputs,
                  .new_inputs = edits.new_inputs,
                  .shapes = request.shapes,
                  .fold = edits.fold,
                  .force = request.output.force};
  for (const std::string& rule : edits.replacements) {
    surgery.replace.replacements.push_back(
        within("<<replace>>", [&] { return parse_replacement(rule); }));
  }
  surgery.replace.make = std::bind_front(&PluginSet::make, request.plugins);
  surgery.replace.min_sqnr_db = request.min_sqnr_db.value_or(surgery.replace.min_sqnr_db);
  return surgery;
}

void edit_model(Job& job, const Surgery& surgery) {
  const Request& request = job.request();
  const auto open = [&](const Graph& graph) -> const Samples& {
    return job.open(graph, request.data, /*rounds=*/false);
  };
  ReplaceResult edited =
      operate(job.model().graph, surgery, open, job.pool(), request.listener.progress);
  job.model().graph = std::exchange(edited.graph, Graph());
  job.note(edited.notes);
  job.report().surgery = std::move(edited);
}

bool changes_function(const EditRequest& edits) {
  return !edits.new_inputs.empty() || !edits.added_outputs.empty() || !edits.replacements.empty();
}

/// The source model, if it can serve as the reference: it is float32, and only its opset or
/// constant folding changes. Otherwise the reference is the result's own float32 form.
std::optional<Graph> source_as_reference(const Job& job, const Graph& source) {
  const Request& request = job.request();
  const bool is_rewritten = request.output.opset || request.edits.fold;
  if (request.reference || !is_rewritten || changes_function(request.edits) ||
      !request.precision.changes_nothing() || stays_quantized(source, request.precision) ||
      coarsest_type(source) != DType::Float32) {
    return std::nullopt;
  }
  return source;
}

void check_and_write(Job& job, const std::optional<Graph>& source) {
  const Request& request = job.request();
  within("the model can be written only without <<input>>, since it cannot be checked",
         [&] { require_supported(job.model().graph); });
  CheckOptions checking = check_options(job);
  if (source) {
    checking.reference = simplify(*source);
  }
  Testbed testbed(job, std::move(checking));
  const std::shared_ptr<EngineUnderTest> model = testbed.in_plumb();
  // Do not suggest `fix` after edits: it cannot make them, so it would repair a different model.
  check_and_report(job, *model, testbed,
                   changes_function(request.edits) ? "" : request.output.path);
  deliver_if_sound(job, *model);
}

void convert_model(Job& job) {
  const Request& request = job.request();
  const bool is_lowered = !request.precision.changes_nothing();
  const bool has_data = (is_lowered ? job.judged_data() : request.data).is_given();
  // Replacements have a check of their own, which is enough where nothing else changes.
  const bool needs_check = is_lowered || request.reference || request.edits.replacements.empty();
  if (needs_check && !has_data) {
    admit_no_check(job);
  }
  const Surgery surgery = surgery_of(request);
  require_writable(job, {FileKind::Onnx});
  read_model(job);
  const std::optional<Graph> source =
      has_data ? source_as_reference(job, job.model().graph) : std::nullopt;
  edit_model(job, surgery);
  if (job.report().outcome() == Outcome::Fail && !request.output.force) {
    job.report().is_withheld = true;
    return;
  }
  // Lowering follows the same folding as in `check`, so that both judge the same graph.
  if (is_lowered) {
    simplify_model(job);
  }
  choose_opset(job);
  if (needs_check && has_data) {
    check_and_write(job, source);
  } else {
    deliver_unchecked(job);
  }
}

}  // namespace

Report convert(const Request& request) {
  return run_job("convert", request, convert_model);
}

}  // namespace plumb::jobs
