#include "report/junit.h"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "report/render.h"
#include "report/verdict_report.h"
#include "support/printable.h"
#include "support/text.h"

namespace plumb {
namespace {

struct JunitCase {
  std::string name;
  std::string problem;  ///< The element that says so: "failure" or "error". Empty for a pass.
  std::string type;
  std::string message;  ///< Only its first line is shown.
  std::string details;
};

/// XML 1.0 cannot hold control characters, broken UTF-8, U+FFFE or U+FFFF, even as references.
std::string xml_characters(std::string_view text) {
  std::string safe;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    safe += printable(text.substr(0, end)) + "\n";
    text.remove_prefix(end + 1);
  }
  safe += printable(text);
  return replaced(replaced(safe, "\xef\xbf\xbe", "\\ufffe"), "\xef\xbf\xbf", "\\uffff");
}

std::string redacted_for_xml(const Redactor& redactor, const std::string& text) {
  Json json = text;
  redactor.redact(json, /*is_message=*/true);
  return xml_characters(json.get<std::string>());
}

void append_case(pugi::xml_node suite, const JunitCase& test, const Redactor& redactor) {
  pugi::xml_node node = suite.append_child("testcase");
  node.append_attribute("classname") = suite.attribute("name").value();
  node.append_attribute("name") = xml_characters(test.name).c_str();
  pugi::xml_node body =
      node.append_child(test.problem.empty() ? "system-out" : test.problem.c_str());
  if (!test.problem.empty()) {
    body.append_attribute("type") = test.type.c_str();
    const std::string message = redacted_for_xml(redactor, test.message);
    body.append_attribute("message") = message.substr(0, message.find('\n')).c_str();
  }
  body.text() = redacted_for_xml(redactor, test.details).c_str();
}

std::string junit_document(const std::string& name, const std::vector<JunitCase>& cases,
                           const Redactor& redactor) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("testsuites");
  pugi::xml_node suite = root.append_child("testsuite");
  suite.append_attribute("name") = xml_characters(name).c_str();
  const auto count = [&](std::string_view problem) {
    return std::count_if(cases.begin(), cases.end(),
                         [&](const JunitCase& test) { return test.problem == problem; });
  };
  for (pugi::xml_node node : {root, suite}) {
    node.append_attribute("tests") = cases.size();
    node.append_attribute("failures") = count("failure");
    node.append_attribute("errors") = count("error");
  }
  for (const JunitCase& test : cases) {
    append_case(suite, test, redactor);
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

/// It tells apart the checks of one pipeline, and stays the same from one run to the next.
std::string suite_name(const Report& report) {
  std::string name = "plumb check " + report.page.value("subject", std::string());
  return report.check ? name + " " + std::string(report.check->format.name()) : name;
}

JunitCase verdict_case(const Report& report, Audience audience) {
  JunitCase test{.name = "verdict", .details = to_text(report, audience)};
  if (report.outcome() == Outcome::Pass && !report.cut_short) {
    return test;
  }
  test.problem = "failure";
  const std::vector<Finding> findings = report.findings();
  const std::vector<Doubt> doubts = report.doubts();
  if (report.outcome() != Outcome::Fail) {
    test.type = "inconclusive";
    test.message = doubts.empty() ? "The check was cut short." : doubts.front().message;
  } else if (findings.empty()) {
    test.type = "fail";
    test.message = summarize(report.check.value().verdict);
  } else {
    const Finding& worst = findings.front();
    test.type = "fail";
    test.message = fmt::format("{}{}{}: {}", name_of(worst.cause), worst.node.empty() ? "" : " at ",
                               worst.node, worst.message);
  }
  test.message = worded(test.message, audience);
  return test;
}

/// An output is measured as a whole, and may be measured in parts too.
using OutputParts = std::vector<const Measurement*>;

std::vector<OutputParts> parts_by_output(const Verdict& verdict) {
  std::vector<OutputParts> outputs;
  std::unordered_map<std::string, size_t> places;
  for (const Measurement& measurement : verdict.measurements) {
    const size_t place = places.emplace(measurement.probe.output, outputs.size()).first->second;
    outputs.resize(places.size());
    outputs[place].push_back(&measurement);
  }
  return outputs;
}

bool part_fails(const Verdict& verdict, const Measurement& part) {
  const Agreement* answers = verdict.agreement_on(part);
  const std::optional<double> db = verdict.db_of(part);
  return (db && *db < verdict.tolerance.pass_mark_db) || (answers != nullptr && answers->fails());
}

/// With `is_in_doubt`, an output that shows no fault has not passed either.
JunitCase output_case(const Verdict& verdict, const OutputParts& parts, bool is_in_doubt) {
  JunitCase test{.name = "output " + parts.front()->probe.output};
  for (const Measurement* part : parts) {
    const std::string line = summarize(verdict, *part, /*with_answers=*/true);
    test.details += line + "\n";
    if (test.problem.empty() && part_fails(verdict, *part)) {
      test.problem = "failure";
      test.type = "fail";
      test.message = line;
    }
  }
  if (test.problem.empty() && is_in_doubt) {
    test.problem = "failure";
    test.type = "inconclusive";
    test.message = "This output is not shown to be right. The verdict says why.";
  }
  return test;
}

}  // namespace

std::string to_junit(const Report& report, Audience audience) {
  std::vector<JunitCase> cases = {verdict_case(report, audience)};
  if (report.check) {
    const bool is_in_doubt = report.cut_short || !report.doubts().empty();
    for (const OutputParts& parts : parts_by_output(report.check->verdict)) {
      cases.push_back(output_case(report.check->verdict, parts, is_in_doubt));
    }
  }
  return junit_document(suite_name(report), cases, report.redactor);
}

std::string error_junit(const Redactor& redactor, const std::string& message) {
  const JunitCase test{.name = "verdict",
                       .problem = "error",
                       .type = "error",
                       .message = message,
                       .details = message};
  return junit_document("plumb check", {test}, redactor);
}

bool is_junit(std::string_view text) {
  // The file may be a large model. pugixml keeps what it has read before the text breaks off.
  constexpr size_t kStartBytes = 4096;
  pugi::xml_document start;
  start.load_buffer(text.data(), std::min(text.size(), kStartBytes));
  const std::string_view root = start.document_element().name();
  return trimmed(text).starts_with('<') && (root == "testsuites" || root == "testsuite");
}

}  // namespace plumb
