#include "report/diff_report.h"

#include <fmt/core.h>

#include "compare/verdict.h"
#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostRows = 12;

std::string describe_ratio(std::optional<double> db) {
  return db ? describe_db(*db) : "too short to compare";
}

std::string summarize_one(const TensorDiff& tensor) {
  if (tensor.passes()) {
    return *tensor.sqnr_db >= kExactDb
               ? "The two are the same."
               : fmt::format("The two agree to {}.", describe_db(*tensor.sqnr_db));
  }
  const auto is_conversion = [](const Finding& f) { return f.cause != Cause::Unexplained; };
  const int64_t count =
      std::count_if(tensor.findings.begin(), tensor.findings.end(), is_conversion);
  if (count == 0 && tensor.sqnr_db >= kExactDb) {
    return "The two differ.";  // in a way that SQNR does not show
  }
  if (count == 0 || !tensor.restored_db) {
    return tensor.sqnr_db ? fmt::format("The two differ: {}.", describe_db(*tensor.sqnr_db))
                          : "The two differ in size.";
  }
  const double db = *tensor.restored_db;
  return fmt::format("ACTUAL needs {}; then it {}.", counted(count, "conversion"),
                     db >= kExactDb
                         ? "is exact"
                         : (db == kBrokenDb ? "still differs" : "agrees to " + describe_db(db)));
}

std::string summarize_many(const DiffResult& result) {
  const std::vector<TensorDiff>& tensors = result.tensors;
  const auto differs = [](const TensorDiff& tensor) { return !tensor.passes(); };
  const auto first = std::find_if(tensors.begin(), tensors.end(), differs);
  if (first != tensors.end()) {
    const int64_t count = std::count_if(tensors.begin(), tensors.end(), differs);
    return fmt::format("{} of {} tensors differ{}; the first is {}.", count, tensors.size(),
                       count == 1 ? "s" : "", first->name);
  }
  const auto worst =
      std::min_element(tensors.begin(), tensors.end(),
                       [](const auto& a, const auto& b) { return a.sqnr_db < b.sqnr_db; });
  return *worst->sqnr_db >= kExactDb
             ? fmt::format("All {} tensors are the same.", tensors.size())
             : fmt::format("All {} tensors agree; the worst is {}, at {}.", tensors.size(),
                           worst->name, describe_db(*worst->sqnr_db));
}

std::vector<std::string> causes_of(const TensorDiff& tensor) {
  std::vector<std::string> causes;
  for (const Finding& finding : tensor.findings) {
    causes.emplace_back(name_of(finding.cause));
  }
  return causes;
}

void print_tensors(Terminal& out, const DiffResult& result, bool all_tensors) {
  Table table{
      .columns = {{"tensor"}, {"expected"}, {"actual"}, {"as it is", Align::Right}, {"causes"}}};
  size_t left_out = 0;
  for (const TensorDiff& tensor : result.tensors) {
    if (all_tensors || (!tensor.passes() && table.rows.size() < kMostRows)) {
      table.rows.push_back(
          {tensor.name, tensor.expected_form, tensor.actual_form,
           styled(describe_ratio(tensor.sqnr_db), tensor.passes() ? Style::Plain : Style::Bad),
           join(causes_of(tensor), ", ")});
    } else if (!tensor.passes()) {
      ++left_out;
    }
  }
  if (!table.rows.empty()) {
    out.line();
    out.table(table);
  }
  if (left_out > 0) {
    out.line(
        styled(fmt::format("and {} more; <<layers>> lists every tensor", left_out), Style::Dim));
  }
}

}  // namespace

std::string summarize(const DiffResult& result) {
  return result.tensors.size() == 1 ? summarize_one(result.tensors.front())
                                    : summarize_many(result);
}

void print_diff(Terminal& out, const DiffResult& result, bool all_tensors) {
  const bool is_one = result.tensors.size() == 1;
  const TensorDiff& first = result.tensors.front();
  const Text word = headline_word(outcome_of(!result.passes(), {}));
  out.paragraph({word, "  ", summarize(result)}, 0, kVerdictIndent);
  if (is_one) {
    out.table({.columns = {{}, {}, {}},
               .rows = {{"EXPECTED", result.expected_path, first.expected_form},
                        {"ACTUAL", result.actual_path, first.actual_form}}},
              kVerdictIndent);
  }
  for (const bool is_expected : {true, false}) {
    const std::vector<std::string>& names = is_expected ? result.only_expected : result.only_actual;
    if (!names.empty()) {
      out.paragraph(fmt::format("Unchecked, since only {} has them: {}.",
                                is_expected ? "EXPECTED" : "ACTUAL", listed(names, 4)),
                    kVerdictIndent);
    }
  }
  if (!is_one) {
    print_findings(out, before_next_step(result.findings));
    print_tensors(out, result, all_tensors);
    return;
  }
  // Print every finding in full, since all the conversions are needed. With only one tensor, its
  // name is left out.
  for (const Finding& finding : before_next_step(result.findings)) {
    out.line();
    out.line(styled(std::string(name_of(finding.cause)), Style::Bad));
    out.paragraph(finding.message, 2);
    if (!finding.remedy.empty()) {
      out.paragraph(finding.remedy, 2);
    }
  }
}

void add_to_json(Json& report, const DiffResult& result) {
  report["min_sqnr_db"] = result.pass_mark_db;
  Json tensors = Json::array();
  for (const TensorDiff& tensor : result.tensors) {
    tensors.push_back(Json::object({{"name", tensor.name},
                                    {"expected", tensor.expected_form},
                                    {"actual", tensor.actual_form},
                                    {"sqnr_db", tensor.sqnr_db},
                                    {"restored_sqnr_db", tensor.restored_db},
                                    {"causes", causes_of(tensor)}}));
  }
  report["tensors"] = tensors;
  report["only_expected"] = result.only_expected;
  report["only_actual"] = result.only_actual;
}

}  // namespace plumb
