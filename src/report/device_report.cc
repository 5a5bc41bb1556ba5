#include "report/device_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/prices_report.h"
#include "report/verdict_json.h"
#include "support/limits.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostCpuSteps = 8;
constexpr size_t kMostDepartures = 4;
constexpr double kNegligibleGap = 1e-4;

// Indexed by DeviceKind.
constexpr std::array<std::string_view, 5> kDeviceKindNames = {
    "cpu", "discrete-gpu", "integrated-gpu", "virtual-gpu", "software"};

std::string describe_transfers(const Transfers& transfers) {
  return fmt::format("{} in {} ms", readable_size(transfers.bytes),
                     readable(1e3 * transfers.seconds));
}

std::string describe_placement(const Placement& placement, bool is_of_token) {
  std::string text = fmt::format("A {} takes {}, and transfers {}.", is_of_token ? "token" : "run",
                                 counted(placement.transfers.submissions, "submission"),
                                 describe_transfers(placement.transfers));
  if (placement.cpu_steps.empty()) {
    return "Every node ran there. " + text;
  }
  return placement.mac_share
             ? fmt::format("It did {} of the MACs. {}", describe_share(*placement.mac_share), text)
             : text;
}

/// The costliest first.
void print_cpu_steps(Terminal& out, std::vector<CpuStep> steps) {
  std::ranges::stable_sort(steps, std::greater<>(), [](const CpuStep& step) {
    return step.seconds + step.transfers.seconds;
  });
  Table table{.columns = {{"on the CPU"}, {"kernel"}, {"ms", Align::Right}, {"transfers"}}};
  for (size_t i = 0; i < std::min(steps.size(), kMostCpuSteps); ++i) {
    const CpuStep& step = steps[i];
    table.rows.push_back({step.nodes.empty() ? "(added by plumb)" : listed(step.nodes, 2),
                          step.kernel, fmt::format("{:.3f}", 1e3 * step.seconds),
                          step.transfers.bytes > 0 ? describe_transfers(step.transfers) : ""});
  }
  out.table(table, kIndent);
  if (steps.size() > kMostCpuSteps) {
    out.line(fmt::format("and {} more, listed in the JSON", steps.size() - kMostCpuSteps), kIndent);
  }
}

Json transfers_json(const Transfers& transfers) {
  return {{"submissions", transfers.submissions},
          {"transferred_bytes", transfers.bytes},
          {"transfer_ms", 1e3 * transfers.seconds}};
}

Json finite_or_null(double number) {
  return std::isfinite(number) ? Json(number) : Json();
}

std::string describe_statistics(const StatisticsGap& statistics) {
  const std::string subject = fmt::format(
      "The statistics of {} on {}", counted(static_cast<int64_t>(statistics.tensors), "tensor"),
      counted(static_cast<int64_t>(statistics.samples), "sample"));
  if (statistics.gap < kNegligibleGap) {
    return fmt::format("{} are within {}% of the CPU's.", subject, 100 * kNegligibleGap);
  }
  return std::isfinite(statistics.gap)
             ? fmt::format("{} differ from the CPU's by at most {}%, in {}.", subject,
                           readable(100 * statistics.gap), statistics.tensor)
             : fmt::format("{} differ from the CPU's: {} is finite on only one of the two.",
                           subject, statistics.tensor);
}

std::string describe_nodes(const NodeComparison& nodes) {
  std::string text =
      fmt::format("On {}, {} from the CPU by more than rounding.", nodes.sample,
                  nodes.departures.empty() ? "no single node departs" : "the device departs");
  if (nodes.unchecked > 0) {
    text += fmt::format(" That leaves out {} computed from a NaN or an infinity.",
                        counted(static_cast<int64_t>(nodes.unchecked), "tensor"));
  }
  return text;
}

void print_departure(Terminal& out, const Finding& description) {
  out.line();
  out.line({styled("departure", Style::Warning), " at ", styled(description.node, Style::Bold),
            fmt::format(" ({})", description.detail)});
  for (const std::string& line : split(description.message, "\n")) {
    out.paragraph(line, kIndent);
  }
}

std::string describe_features(const DeviceInfo& device) {
  if (!device.obstacle.empty()) {
    return "unusable: " + device.obstacle;
  }
  std::vector<std::string> features;
  for (const auto& [name, has] : {std::pair("half arithmetic", device.has_half_arithmetic),
                                  {"integer dot products", device.has_integer_dot_products},
                                  {"cooperative matrices", device.has_cooperative_matrices}}) {
    if (has) {
      features.emplace_back(name);
    }
  }
  return join(features, ", ");
}

}  // namespace

std::string_view name_of(DeviceKind kind) {
  return kDeviceKindNames.at(static_cast<size_t>(kind));
}

void print(Terminal& out, const DeviceSummary& device) {
  const DeviceInfo& info = device.info;
  if (info.kind == DeviceKind::Cpu) {
    return;
  }
  out.line();
  out.paragraph({styled("Device: ", Style::Bold),
                 fmt::format("{}, which is {}, with {}.", info.id, info.name, info.driver)});
  if (info.kind == DeviceKind::SoftwareDriver) {
    out.paragraph(
        "It is a software driver, so its speed and its results say nothing of a real GPU's.",
        kIndent);
  }
  if (!device.placement) {
    return;
  }
  if (device.placement->is_all_on_cpu()) {
    out.warning("none of this model's nodes has a shader, so all of them ran on the CPU");
  } else {
    out.paragraph(describe_placement(*device.placement, device.is_of_token), kIndent);
  }
  if (!device.placement->cpu_steps.empty()) {
    print_cpu_steps(out, device.placement->cpu_steps);
  }
}

void add_to_json(Json& json, const DeviceSummary& device) {
  Json& object = json["device"] = to_json(device.info);
  if (!device.placement) {
    return;
  }
  object["mac_share"] = device.placement->mac_share;
  object.update(transfers_json(device.placement->transfers));
  Json& steps = object["cpu_steps"] = Json::array();
  for (const CpuStep& step : device.placement->cpu_steps) {
    steps.push_back({{"nodes", step.nodes}, {"kernel", step.kernel}, {"ms", 1e3 * step.seconds}});
    steps.back().update(transfers_json(step.transfers));
  }
}

void print_departures(Terminal& out, const DeviceComparison& comparison,
                      const std::vector<Finding>& findings) {
  if (!comparison.statistics) {
    return;
  }
  std::vector<std::string> sentences;
  if (comparison.statistics->samples > 0) {
    sentences.push_back(describe_statistics(*comparison.statistics));
  }
  sentences.push_back(comparison.nodes
                          ? describe_nodes(*comparison.nodes)
                          : "The device's nodes could not be compared with the CPU's.");
  out.line();
  out.paragraph(join(sentences, " "));
  size_t shown = 0;
  for (const Departure& departure : comparison.nodes.value_or(NodeComparison()).departures) {
    const bool is_told = std::ranges::any_of(findings, [&](const Finding& finding) {
      return finding.cause == Cause::Miscompute && finding.node == departure.description.node;
    });
    if (!is_told && ++shown <= kMostDepartures) {
      print_departure(out, departure.description);
    }
  }
  if (shown > kMostDepartures) {
    out.line();
    out.line(fmt::format("And {} more, listed in the JSON.", shown - kMostDepartures));
  }
}

void add_to_json(Json& json, const DeviceComparison& comparison) {
  Json& rehearsal = json["rehearsal"] = to_json(comparison.rehearsed);
  if (const std::optional<StatisticsGap>& statistics = comparison.statistics) {
    rehearsal["statistics"] = {
        {"tensors", statistics->tensors},
        {"samples", statistics->samples},
        {"tensor", statistics->tensor.empty() ? Json() : Json(statistics->tensor)},
        {"gap", finite_or_null(statistics->gap)}};
  }
  if (!comparison.nodes) {
    return;
  }
  rehearsal["sample"] = comparison.nodes->sample;
  rehearsal["unchecked_tensors"] = comparison.nodes->unchecked;
  Json& departures = rehearsal["departures"] = Json::array();
  for (const auto& [description, db] : comparison.nodes->departures) {
    departures.push_back({{"node", description.node},
                          {"detail", description.detail},
                          {"message", description.message},
                          {"nodes", description.nodes},
                          {"sqnr_db", finite_or_null(db)}});
  }
}

void print_devices(Terminal& out, const std::vector<DeviceInfo>& devices) {
  Table table{
      .columns = {{"device"}, {"name"}, {"kind"}, {"driver"}, {"memory", Align::Right}, {"has"}}};
  for (const DeviceInfo& device : devices) {
    table.rows.push_back({device.id, device.name, std::string(name_of(device.kind)), device.driver,
                          device.memory_bytes > 0 ? readable_size(device.memory_bytes) : "",
                          describe_features(device)});
  }
  out.table(table);
}

Json to_json(const DeviceInfo& device) {
  return {{"id", device.id},
          {"name", device.name},
          {"kind", name_of(device.kind)},
          {"driver", device.driver},
          {"memory_bytes", device.memory_bytes > 0 ? Json(device.memory_bytes) : Json()},
          {"half_arithmetic", device.has_half_arithmetic},
          {"integer_dot_products", device.has_integer_dot_products},
          {"cooperative_matrices", device.has_cooperative_matrices},
          {"obstacle", device.obstacle.empty() ? Json() : Json(device.obstacle)}};
}

}  // namespace plumb
