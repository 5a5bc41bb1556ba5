#include "report/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kPrintedInFull = 3;
constexpr size_t kPrintedInBrief = 5;

Text heading_of(const Finding& finding) {
  return {styled(std::string(name_of(finding.cause)), Style::Bad), " at ",
          styled(finding.node, Style::Bold),
          finding.detail.empty() ? "" : fmt::format(" ({})", finding.detail)};
}

void print_lines(Terminal& out, std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    out.paragraph(std::string(line), kIndent);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
}

void print_rest(Terminal& out, std::span<const Finding> rest) {
  out.line();
  out.line(fmt::format("And {} more, in full in the JSON:", rest.size()));
  for (const Finding& finding : rest.first(std::min(rest.size(), kPrintedInBrief))) {
    out.line(heading_of(finding), kIndent);
  }
  if (rest.size() > kPrintedInBrief) {
    out.line("...", kIndent);
  }
}

void print_in_full(Terminal& out, const std::vector<Finding>& findings, size_t first, size_t end) {
  for (size_t i = first; i < end; ++i) {
    out.line();
    out.line(heading_of(findings[i]));
    print_lines(out, findings[i].message);
    print_lines(out, findings[i].remedy);
  }
}

}  // namespace

size_t print_early_findings(Terminal& out, const std::vector<Finding>& findings, size_t printed) {
  // The first was printed while it was alone, when its remedy was to be the next step.
  if (printed == 1 && findings.size() > 1 && findings.front().command.empty()) {
    print_lines(out, findings.front().remedy);
  }
  const size_t end = std::min(findings.size(), kPrintedInFull);
  print_in_full(out, findings, printed, end);
  return std::max(printed, end);
}

void print_findings(Terminal& out, const std::vector<Finding>& findings, size_t printed) {
  const size_t in_full = print_early_findings(out, findings, printed);
  if (in_full < findings.size()) {
    print_rest(out, std::span(findings).subspan(in_full));
  }
}

std::string sole_remedy(const std::vector<Finding>& findings) {
  return findings.size() == 1 && findings.front().command.empty() ? findings.front().remedy : "";
}

std::vector<Finding> before_next_step(std::vector<Finding> findings) {
  if (!sole_remedy(findings).empty()) {
    findings.front().remedy.clear();
  }
  return findings;
}

Json to_json(const std::vector<Finding>& findings) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back(Json::object({{"cause", name_of(finding.cause)},
                                 {"node", finding.node},
                                 {"detail", finding.detail},
                                 {"message", finding.message},
                                 {"remedy", finding.remedy},
                                 {"command", or_null(finding.command)},
                                 {"sample", or_null(finding.sample)},
                                 {"nodes", finding.nodes}}));
    if (finding.cause == Cause::ModelDifference) {
      list.back()["reference_node"] = or_null(finding.counterpart);
      list.back()["sides"] =
          Json::object({{"model", finding.model_side}, {"reference", finding.reference_side}});
    }
  }
  return list;
}

Text headline_word(Outcome outcome) {
  if (outcome == Outcome::Inconclusive) {
    return styled("INCONCLUSIVE", Style::Warning);
  }
  return outcome == Outcome::Pass ? styled("PASS", Style::Good) : styled("FAIL", Style::Bad);
}

void print_doubts(Terminal& out, const std::vector<Doubt>& doubts, Outcome outcome,
                  const std::string& next_step) {
  for (const Doubt& doubt : doubts) {
    out.line();
    if (outcome == Outcome::Fail) {
      out.note(doubt.message + (doubt.remedy == next_step ? "" : " " + doubt.remedy));
      continue;
    }
    out.line(styled(std::string(name_of(doubt.kind)), Style::Warning));
    print_lines(out, doubt.message);
    if (doubt.remedy != next_step) {
      print_lines(out, doubt.remedy);
    }
  }
}

void add_outcome(Json& report, Outcome outcome, const std::vector<Doubt>& doubts) {
  report["verdict"] = name_of(outcome);
  Json& list = report["doubts"] = Json::array();
  for (const Doubt& doubt : doubts) {
    list.push_back(Json::object(
        {{"reason", name_of(doubt.kind)}, {"message", doubt.message}, {"remedy", doubt.remedy}}));
  }
}

}  // namespace plumb
