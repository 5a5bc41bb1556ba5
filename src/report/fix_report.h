#pragma once

#include "diagnose/fix.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// What was changed and what it gained, or why nothing could be. Notes are left to the caller.
/// `path` is empty if no file was written.
void print_fix(Terminal& out, const FixResult& result, const std::string& path);
void add_to_json(Json& report, const FixResult& result, const Samples& samples);

/// The first lines of any repair's report, in words.
struct RepairSummary {
  std::string path;  ///< Empty if nothing is written.
  std::string precision;
  bool is_changed = false;
  std::string before;
  std::string after;
  std::string width_label;  ///< Such as "in float32".
  std::string width;
  std::vector<Doubt> doubts;
};

/// One change of any repair, in words.
struct DescribedChange {
  std::string_view cause;
  std::string node;
  std::vector<std::string> paragraphs;
};

/// The first few, each as "CAUSE at NODE" after an empty line.
void print_changes(Terminal& out, const std::vector<DescribedChange>& changes);

/// "none", "under 0.1%" or "12.5%".
std::string describe_share(double share);

void print_summary(Terminal& out, const RepairSummary& summary);
void print_no_repair(Terminal& out, const std::string& before,
                     const std::vector<Finding>& findings);

}  // namespace plumb
