#include "report/headline.h"

#include <fmt/core.h>

#include "report/generation_report.h"
#include "report/verdict_report.h"

namespace plumb {
namespace {

std::string describe_setting(const CheckResult& result) {
  const std::string format = result.format.long_name();
  if (result.dump) {
    return fmt::format("In the recorded {} run", format);
  }
  if (result.runtime || result.device) {
    return fmt::format("In {} on {}", format,
                       result.runtime ? result.runtime->name : result.device->name);
  }
  const bool is_in_half = result.repair && result.repair->fails_only_in_half && result.fails();
  return fmt::format("In {}{}", format, is_in_half ? " with half arithmetic" : "");
}

std::string_view gist_of(Doubt::Kind doubt) {
  switch (doubt) {
    case Doubt::Kind::MadeUpInputs:
      return "no fault shows, but the inputs were random";
    case Doubt::Kind::NoReference:
      return "no fault shows, but there is no float original to compare with";
    case Doubt::Kind::NotCompared:
      return "no fault shows, but not everything could be compared";
    case Doubt::Kind::DeviceArithmetic:
      return "it is right on some devices and wrong on others";
    case Doubt::Kind::WiderArithmetic:
      return "it passes only because it was computed more exactly than asked";
    case Doubt::Kind::OtherDevice:
      return "no fault shows, but work was left to another device";
    case Doubt::Kind::CutShort:
      break;
  }
  return "no fault had shown when the job was cut short";
}

bool generation_leads(const CheckResult& result) {
  return result.generation && (!result.generation->passes() || !result.fails());
}

/// A node that is computed wrongly fails the check, even if the outputs survive it.
bool has_only_hidden_fault(const CheckResult& result) {
  return result.verdict.passes() && has_certain(result.findings);
}

std::string gist_of(const CheckResult& result) {
  if (result.outcome() == Outcome::Inconclusive) {
    return std::string(gist_of(result.doubts.front().kind));
  }
  if (generation_leads(result)) {
    return gist_of(*result.generation);
  }
  if (has_only_hidden_fault(result)) {
    return result.findings.front().node +
           " is wrong, though what was compared after it reaches the pass mark";
  }
  return gist_of(result.verdict);
}

}  // namespace

std::string headline_of(const CheckResult& result) {
  if (result.verdict.failure && result.runtime) {
    return fmt::format("In {}, {} {}.", result.format.long_name(), result.runtime->name,
                       result.verdict.failure->what);
  }
  return fmt::format("{}, {}.", describe_setting(result), gist_of(result));
}

bool headline_tells_verdict(const CheckResult& result) {
  return result.outcome() != Outcome::Inconclusive && !generation_leads(result) &&
         !has_only_hidden_fault(result);
}

}  // namespace plumb
