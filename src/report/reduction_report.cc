#include "report/reduction_report.h"

#include <fmt/core.h>

#include "report/findings.h"
#include "support/text.h"

namespace plumb {

void print_reduction(Terminal& out, const ReductionSummary& reduction, const std::string& runtime) {
  if (reduction.files.empty()) {
    out.line();
    out.paragraph(fmt::format("Nothing was written: {}.", reduction.obstacle));
    return;
  }
  out.paragraph(
      {styled("REDUCED", Style::Good),
       fmt::format("  {} to {}, which{} {} on {}.",
                   counted(static_cast<int64_t>(reduction.nodes_before), "node"), reduction.nodes,
                   reduction.has_random_weights ? ", with random weights and inputs," : "",
                   reduction.nodes == 1 ? "still fails" : "still fail", runtime)});
  for (const std::string& file : reduction.files) {
    out.line(file, kIndent);
  }
  print_findings(out, {reduction.finding});
}

void add_to_json(Json& json, const ReductionSummary& reduction) {
  json["reduced"] = reduction.files.empty() ? Json()
                                            : Json{{"nodes", reduction.nodes},
                                                   {"random_weights", reduction.has_random_weights},
                                                   {"files", reduction.files}};
}

}  // namespace plumb
