#include "report/run_report.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb {

void print(Terminal& out, const RunSummary& run) {
  const int64_t count = std::ssize(run.files);
  out.paragraph(count == 1 ? fmt::format("Wrote {}.", run.files.front())
                           : fmt::format("Wrote {} to {}.", counted(count, "file"), run.folder));
  Table table{.columns = {{}, {}, {}}};
  for (const OutputTally& tally : run.outputs) {
    table.rows.push_back({tally.name, std::string(name_of(tally.dtype)),
                          to_string(tally.first_shape) + (tally.shape_varies ? " (varies)" : "")});
  }
  out.table(table, kIndent);
  for (const OutputTally& tally : run.outputs) {
    if (tally.non_finite_samples > 0) {
      out.warning(
          fmt::format("output '{}' holds NaN or infinity in {} of {}, first in {}; <<plumb check>> "
                      "finds the cause",
                      tally.name, with_commas(tally.non_finite_samples), counted(count, "sample"),
                      tally.first_non_finite));
    }
  }
  if (!run.trace_folder.empty()) {
    out.paragraph(fmt::format("Traced {} of each sample to {}.",
                              counted(static_cast<int64_t>(run.traced_tensors), "tensor"),
                              run.trace_folder));
  }
  if (!run.stale_traces.empty()) {
    out.warning(fmt::format(
        "files of an earlier run are still among the traces, and will be read with them: {}",
        listed(run.stale_traces, 3)));
  }
}

void add_to_json(Json& json, const RunSummary& run) {
  json["samples"] = run.files.size();
  json["files"] = run.files;
  json["outputs"] = Json::array();
  for (const OutputTally& tally : run.outputs) {
    json["outputs"].push_back({{"name", tally.name},
                               {"dtype", name_of(tally.dtype)},
                               {"shape", tally.shape_varies ? Json() : Json(tally.first_shape)},
                               {"non_finite_samples", tally.non_finite_samples}});
  }
  if (!run.trace_folder.empty()) {
    json["trace"] = {{"path", run.trace_folder}, {"tensors", run.traced_tensors}};
  }
}

}  // namespace plumb
