#include "report/runtime_report.h"

#include <fmt/core.h>

#include "report/check_report.h"
#include "report/findings.h"
#include "report/fix_report.h"
#include "support/text.h"

namespace plumb {
namespace {

std::string summarize(const RuntimeCheck& check) {
  return check.failure ? "it " + check.failure->what
                       : summarize(check.result.verdict, check.result.pass_mark_db);
}

std::string describe_use(const std::string& runtime, size_t builds) {
  return fmt::format("{}, in {}", runtime, counted(static_cast<int64_t>(builds), "build"));
}

std::vector<std::string> paragraphs_of(const RuntimeChange& change) {
  std::vector<std::string> paragraphs = {change.reason, change.description};
  std::erase(paragraphs, "");
  if (change.nodes.size() > 1) {
    paragraphs.push_back(fmt::format(
        "It concerns {}: {}.", counted(std::ssize(change.nodes), "node"), listed(change.nodes, 4)));
  }
  return paragraphs;
}

Json state_of(const RuntimeCheck& check, const Samples& samples) {
  return state_to_json(check.result.verdict, check.result.pass_mark_db, samples);
}

Json runtime_of(const RuntimeCheck& check, size_t builds) {
  Json failure;
  if (check.failure) {
    failure = Json::object({{"what", check.failure->what}, {"message", check.failure->message}});
  }
  return Json::object({{"name", check.runtime}, {"builds", builds}, {"failure", failure}});
}

}  // namespace

void print_check(Terminal& out, const RuntimeCheck& check) {
  const CheckResult& result = check.result;
  std::string aside = fmt::format("On {}.", describe_use(check.runtime, check.builds));
  if (check.failure) {
    out.paragraph({styled("FAIL", Style::Bad), "  The runtime ", check.failure->what, "."});
    out.paragraph(aside, kVerdictIndent);
    print_findings(out, result.findings);
    print_doubts(out, result.doubts, result.outcome());
    return;
  }
  if (result.format != DType::Float32 && check.own.worst() != nullptr) {
    aside += fmt::format(" In plumb at the same precision, {}.",
                         summarize(check.own, result.pass_mark_db));
  }
  if (result.fails() && result.verdict.score().db >= result.pass_mark_db) {
    aside += " The runtime reaches the pass mark, but fails because it computes nodes wrongly.";
  }
  print_check(out, result, check.precision, aside);
}

void add_to_json(Json& report, const RuntimeCheck& check, const Samples& samples) {
  add_to_json(report, check.result, samples);
  if (!check.precision.empty()) {
    report["precision"] = check.precision;
  }
  if (check.failure) {
    report["samples"] = samples.size();
  }
  report["runtime"] = runtime_of(check, check.builds);
  report["plumb"] = state_to_json(check.own, check.result.pass_mark_db, samples);
}

void print_fix(Terminal& out, const RuntimeFix& fix, const std::string& path) {
  if (fix.after.result.fails()) {
    std::vector<Finding> findings = fix.after.result.findings;
    for (Finding& finding : findings) {
      // Their remedy is to run this command.
      if (finding.cause == Cause::Miscompute || finding.cause == Cause::RuntimeFailure) {
        finding.remedy.clear();
      }
    }
    print_no_repair(out, fmt::format("On {}, {}", fix.after.runtime, summarize(fix.after)),
                    findings);
    if (!fix.after.faults.empty()) {
      out.line();
      out.paragraph(fix.refused.empty()
                        ? fmt::format("plumb knows no other way to write {}.",
                                      fix.after.faults.front().finding.node)
                        : fmt::format("These rewrites did not help: {}.", listed(fix.refused)));
    }
    return;
  }
  print_summary(out, {path, std::string(name_of(fix.after.result.format)), !fix.changes.empty(),
                      summarize(fix.before), summarize(fix.after), "verified on",
                      describe_use(fix.after.runtime, fix.builds), fix.after.result.doubts});
  std::vector<DescribedChange> changes;
  for (const RuntimeChange& change : fix.changes) {
    changes.push_back({change.cause, change.node, paragraphs_of(change)});
  }
  print_changes(out, changes);
}

void add_to_json(Json& report, const RuntimeFix& fix, const Samples& samples) {
  const CheckResult& after = fix.after.result;
  add_outcome(report, after.outcome(), after.doubts);
  report["precision"] = flag_name_of(after.format);
  report["min_sqnr_db"] = after.pass_mark_db;
  report["samples"] = samples.size();
  report["runtime"] = runtime_of(fix.before, fix.builds);
  report["before"] = state_of(fix.before, samples);
  report["findings"] = to_json(after.findings);
  if (after.fails()) {
    return;
  }
  report["after"] = state_of(fix.after, samples);
  Json& changes = report["changes"] = Json::array();
  for (const RuntimeChange& change : fix.changes) {
    changes.push_back(Json::object({{"method", change.method},
                                    {"cause", change.cause},
                                    {"node", change.node},
                                    {"message", change.description},
                                    {"nodes", change.nodes}}));
  }
}

}  // namespace plumb
