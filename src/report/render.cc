#include "report/render.h"

#include <fmt/core.h>
#include <cstdlib>

#include "report/bench_report.h"
#include "report/check_report.h"
#include "report/device_report.h"
#include "report/diff_report.h"
#include "report/eval_report.h"
#include "report/findings.h"
#include "report/fix_report.h"
#include "report/headline.h"
#include "report/html/page.h"
#include "report/inspection_report.h"
#include "report/next_step.h"
#include "report/reduction_report.h"
#include "report/run_report.h"
#include "report/surgery_report.h"
#include "support/text.h"

namespace plumb {
namespace {

/// What is printed to it, as a string.
class Transcript {
 public:
  Transcript() : stream_(::open_memstream(&text_, &size_)) {
    if (stream_ == nullptr) {
      throw std::bad_alloc();
    }
  }
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;
  ~Transcript() {
    std::fclose(stream_);
    std::free(text_);
  }

  std::FILE* stream() const { return stream_; }

  std::string text() const {
    std::fflush(stream_);
    return {text_, size_};
  }

 private:
  char* text_ = nullptr;
  size_t size_ = 0;
  std::FILE* stream_;
};

void print_product(Terminal& out, const Report& report) {
  if (report.is_withheld) {
    out.line();
    out.paragraph("Nothing was written. To write a model that fails, add <<force>>.");
  }
  const bool is_repair = report.check && report.check->repair;
  if (!report.product || report.product->path.empty() || is_repair) {
    return;
  }
  if (report.check) {
    out.line();
  }
  if (report.outcome() == Outcome::Fail) {
    out.warning("it failed its check, and is written only because of <<force>>");
  }
  const Product& product = *report.product;
  out.paragraph(fmt::format(
      "Wrote {}: {} in {}{}.", product.path, counted(static_cast<int64_t>(product.nodes), "node"),
      product.format.long_name(),
      report.command == "convert" ? fmt::format(", at opset {}", product.opset.value_or(0)) : ""));
}

void print_advice(Terminal& out, const Report& report) {
  if (!report.advice.instructions.empty()) {
    out.line();
  }
  for (const Instruction& instruction : report.advice.instructions) {
    out.paragraph(instruction.text);
    for (const std::string& line : instruction.lines) {
      out.line(line, kIndent);
    }
  }
}

void print_judgement(Terminal& out, const Report& report, const CheckResult& result,
                     const Printed& printed) {
  if (result.repair) {
    print_repair(out, result, *result.repair, report.product ? report.product->path : "", printed);
  } else if (!report.reduction || report.reduction->files.empty()) {
    print_check(out, result, printed);
  }
  if (report.quantizer && !result.runtime) {
    print_tuning(out, *report.quantizer, /*lists_steps=*/!result.layers.empty());
  }
}

/// What stopped the job, and what that means for the report.
std::string describe_cut(const Report& report, StopReason reason) {
  std::string_view loss = "This is only what had been found by then.";
  if (report.product) {
    loss = "The repair was verified on all samples, but a longer search may find a cheaper one.";
  } else if (report.command == "fix") {
    loss = "No whole repair had been found by then; a longer search may find one.";
  }
  return fmt::format("{}. {}",
                     reason == StopReason::TimeLimit
                         ? "The job would have gone over its <<time-limit>>"
                         : "The job was interrupted",
                     loss);
}

Json start_json(const Report& report) {
  return {{"schema_version", kJsonSchemaVersion},
          {"plumb_version", release()},
          {"command", report.command}};
}

void add_product(Json& json, const Product& product) {
  json["precision"] = product.format.name();
  if (!product.path.empty()) {
    json["file"] = product.path;
  }
  if (!product.path.empty() && product.opset) {
    json["opset"] = *product.opset;
  }
}

/// Only what plumb has written is reworded, and never a name from the model.
void reword(Json& json, Audience audience, bool is_message = false) {
  if (json.is_string() && is_message) {
    json = worded(json.get<std::string>(), audience);
  }
  if (json.is_structured()) {
    for (const auto& item : json.items()) {
      const std::string& key = item.key();
      reword(item.value(), audience,
             json.is_array()
                 ? is_message
                 : key == "message" || key == "remedy" || key == "notes" || key == "reason" ||
                       key == "better_numbering" || key == "missing" || key == "next");
    }
  }
}

Json shareable(Json json, const Report& report, Audience audience) {
  reword(json, audience);
  report.redactor.redact(json);
  return json;
}

template <typename Part>
void add_part(Json& json, const std::optional<Part>& part) {
  if (part) {
    add_to_json(json, *part);
  }
}

template <typename Part>
void print_part(Terminal& out, const std::optional<Part>& part) {
  if (part) {
    print(out, *part);
  }
}

}  // namespace

const char* release() {
  return PLUMB_VERSION;
}

void print_so_far(Terminal& out, const Report& report, Printed& printed) {
  if (report.check) {
    (report.check->repair ? print_repair_so_far : print_check_so_far)(out, *report.check, printed);
  }
}

void print(Terminal& out, const Report& report, const Printed& printed) {
  if (report.lacks_verdict) {
    out.paragraph({headline_word(report.outcome()), "  There is no verdict."});
  }
  if (report.is_unchecked) {
    out.paragraph({styled("UNCHECKED", Style::Warning),
                   "  There is no data, so nothing was checked. To check it, add <<input DATA>>."});
  }
  print_part(out, report.surgery);
  if (report.check) {
    print_judgement(out, report, *report.check, printed);
  }
  if (report.inspection) {
    print_inspection(out, *report.inspection, report.lists_all);
  }
  if (report.diff) {
    print_diff(out, *report.diff, report.lists_all);
  }
  print_part(out, report.accuracy);
  print_part(out, report.timing);
  print_part(out, report.run);
  print_part(out, report.device);
  if (!report.devices.empty()) {
    if (report.inspection) {
      out.line();
    }
    print_devices(out, report.devices);
  }
  if (report.reduction && report.check && report.check->runtime) {
    print_reduction(out, *report.reduction, report.check->runtime->name);
  }
  // An inspection has listed the nodes that its doubt is about.
  if (!report.inspection || report.outcome() == Outcome::Fail) {
    print_doubts(out, report.doubts(), report.outcome(), next_step(report).text);
  }
  print_product(out, report);
  print_advice(out, report);
  if (report.cut_short) {
    out.line();
    out.paragraph(
        {styled("CUT SHORT", Style::Warning), "  ", describe_cut(report, *report.cut_short)});
  }
  if (!report.notes.empty()) {
    out.line();
  }
  for (const std::string& note : report.notes) {
    out.note(note);
  }
}

std::string to_text(const Report& report, Audience audience) {
  const Transcript transcript;
  Terminal out(transcript.stream(), {.audience = audience});
  print(out, report);
  print_next_step(out, report);
  return transcript.text();
}

Json to_json(const Report& report, Audience audience) {
  Json json = start_json(report);
  if (report.is_unchecked) {
    json["checked"] = false;
  }
  if (report.cut_short) {
    json["cut_short"] = name_of(*report.cut_short);
  }
  if (report.has_verdict() || !report.doubts().empty()) {
    add_outcome(json, report.outcome(), report.doubts());
    json["findings"] = to_json(report.findings());
  }
  add_part(json, report.device);
  for (const DeviceInfo& device : report.devices) {
    json["devices"].push_back(to_json(device));
  }
  add_part(json, report.surgery);
  add_part(json, report.quantizer);
  add_part(json, report.check);
  add_part(json, report.inspection);
  add_part(json, report.diff);
  add_part(json, report.accuracy);
  add_part(json, report.timing);
  add_part(json, report.run);
  add_part(json, report.reduction);
  if (report.product) {
    add_product(json, *report.product);
  }
  json.update(report.advice.json);
  json["notes"] = report.notes;
  if (report.check) {
    json["message"] = headline_of(*report.check);
  }
  return shareable(std::move(json), report, audience);
}

std::string to_html(const Report& report, Audience audience) {
  Json details = report.page;
  for (const Instruction& instruction : report.advice.instructions) {
    details["advice"].push_back({{"message", instruction.text}, {"lines", instruction.lines}});
  }
  const NextStep next = next_step(report);
  details["next"] = next.is_command ? "" : next.text;
  reword(details, audience);
  Json json = to_json(report, audience);
  if (report.cut_short) {
    json["notes"].push_back(worded(describe_cut(report, *report.cut_short), audience));
  }
  return render_page(json, details);
}

Json error_json(const Report& report, std::string_view kind, const std::string& message,
                const std::vector<Finding>& findings) {
  Json json = start_json(report);
  json["error"] = {{"kind", kind}, {"message", message}};
  if (kind == "shape") {
    json["findings"] = to_json(findings);
  }
  return shareable(std::move(json), report, Audience::Shell);
}

}  // namespace plumb
