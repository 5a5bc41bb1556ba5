#pragma once

#include <string_view>
#include <vector>

#include "report/report.h"
#include "report/terminal.h"

namespace plumb {

/// The word that JSON uses, such as "discrete-gpu".
std::string_view name_of(DeviceKind kind);

/// Where the work was done. Nothing is printed for the CPU.
void print(Terminal& out, const DeviceSummary& device);
void add_to_json(Json& json, const DeviceSummary& device);

/// Where a device departs from its rehearsal, leaving out what the findings have said.
void print_departures(Terminal& out, const DeviceComparison& comparison,
                      const std::vector<Finding>& findings);
void add_to_json(Json& json, const DeviceComparison& comparison);

void print_devices(Terminal& out, const std::vector<DeviceInfo>& devices);
Json to_json(const DeviceInfo& device);

}  // namespace plumb
