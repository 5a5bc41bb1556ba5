#include "report/next_step.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr const char* kGiveMoreTime = "Run this again with more time, or fewer samples.";

NextStep follow_advice(const Report& report, const std::vector<Finding>& findings) {
  if (!report.vendor_command.empty()) {
    return {report.vendor_command, /*is_command=*/true};
  }
  const bool has_advice = std::any_of(findings.begin(), findings.end(),
                                      [](const Finding& each) { return !each.remedy.empty(); });
  return {has_advice ? "Follow the advice above, from the first finding on, and run this again."
                     : ""};
}

NextStep after_findings(const Report& report, const std::vector<Finding>& findings) {
  if (const std::string remedy = sole_remedy(findings); !remedy.empty()) {
    return {remedy};
  }
  if (!report.is_repairable) {
    return follow_advice(report, findings);
  }
  // `fix` refuses to work without data.
  for (const Doubt& doubt : report.doubts()) {
    if (doubt.kind == Doubt::Kind::MadeUpInputs) {
      return {doubt.remedy};
    }
  }
  for (const Finding& finding : findings) {
    if (!finding.command.empty()) {
      return {finding.command, /*is_command=*/true};
    }
  }
  return {"Let <<plumb fix>> repair it, with the same arguments."};
}

NextStep after_no_repair(const Report& report) {
  if (report.cut_short) {
    return {kGiveMoreTime};
  }
  if (report.vendor_command.empty() && !report.restrictions.empty()) {
    return {fmt::format("If you can do without {}, run this again without {}.",
                        listed(report.restrictions),
                        report.restrictions.size() == 1 ? "it" : "them")};
  }
  return follow_advice(report, report.findings());
}

NextStep after_pass(const Report& report, const CheckResult& result) {
  if (!report.advice.instructions.empty()) {
    return {"Give your toolchain the settings above."};
  }
  const bool is_rehearsed =
      !result.runtime && !result.dump && !result.device && result.format.type != DType::Float32;
  if (!report.product || report.product->path.empty()) {
    return {is_rehearsed ? "Check it where it will run, with <<on RUNTIME>> or <<traces PATH>>."
                         : ""};
  }
  const std::string& path = report.product->path;
  const bool runs_elsewhere = is_rehearsed && !path.ends_with(".plumb");
  return {fmt::format("Use {}.{}", path,
                      runs_elsewhere ? " To be sure of your own runtime, check it there with "
                                       "<<on RUNTIME>> and <<reference ORIGINAL>>."
                                     : "")};
}

void print_step(Terminal& out, const NextStep& next) {
  if (next.text.empty()) {
    return;
  }
  out.line();
  const Text step = {styled("Next: ", Style::Bold), next.text};
  if (next.is_command) {
    out.line(step);
  } else {
    out.paragraph(step, 0, kVerdictIndent);
  }
}

}  // namespace

NextStep next_step(const Report& report) {
  if (report.reduction && !report.reduction->files.empty()) {
    return {"Send that folder to the runtime's vendor. Its README.md says how to see the fault."};
  }
  const Outcome outcome = report.outcome();
  if (outcome == Outcome::Fail && report.check && report.check->repair) {
    return after_no_repair(report);
  }
  if (NextStep step = after_findings(report, report.findings()); !step.text.empty()) {
    return step;
  }
  if (outcome == Outcome::Inconclusive) {
    return {report.doubts().front().remedy};
  }
  if (outcome == Outcome::Fail) {
    return {report.cut_short ? kGiveMoreTime : ""};
  }
  return report.check ? after_pass(report, *report.check) : NextStep();
}

void print_shape_findings(Terminal& out, const std::vector<Finding>& findings) {
  print_findings(out, before_next_step(findings));
  print_step(out, after_findings({}, findings));
}

void print_next_step(Terminal& out, const Report& report) {
  const NextStep next = next_step(report);
  if (!report.vendor_command.empty() && report.vendor_command != next.text) {
    out.line();
    out.line("For the vendor: " + report.vendor_command);
  }
  print_step(out, next);
}

}  // namespace plumb
