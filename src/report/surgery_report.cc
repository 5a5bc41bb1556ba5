#include "report/surgery_report.h"

#include <fmt/core.h>

#include "compare/verdict.h"
#include "report/findings.h"
#include "support/text.h"

namespace plumb {

void print(Terminal& out, const ReplaceResult& result) {
  if (!result.findings.empty()) {
    out.paragraph({styled("FAIL", Style::Bad),
                   fmt::format("  The replacement is wrong for {} of {}.", result.findings.size(),
                               counted(std::ssize(result.blocks), "block"))});
    print_findings(out, before_next_step(result.findings));
    return;
  }
  Table table{
      .columns = {
          {"block"}, {"nodes", Align::Right}, {"replaced by"}, {"agreement", Align::Right}}};
  for (const ReplacedBlock& block : result.blocks) {
    table.rows.push_back({block.name, std::to_string(block.node_count), block.op,
                          block.sqnr_db ? describe_db(*block.sqnr_db) : "unchecked"});
  }
  if (!table.rows.empty()) {
    out.paragraph({headline_word(result.outcome()),
                   fmt::format("  Replaced {}.", counted(std::ssize(result.blocks), "block"))});
    out.table(table, 2);
  }
}

void add_to_json(Json& report, const ReplaceResult& result) {
  if (result.blocks.empty()) {
    return;
  }
  Json blocks = Json::array();
  for (const ReplacedBlock& block : result.blocks) {
    blocks.push_back(Json::object({{"block", block.name},
                                   {"nodes", block.node_count},
                                   {"op", block.op},
                                   {"sqnr_db", block.sqnr_db}}));
  }
  report["replaced"] = blocks;
}

}  // namespace plumb
