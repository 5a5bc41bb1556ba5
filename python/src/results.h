#pragma once

// Results as dicts of plain values, to which plumb/_reports.py gives their classes.

#include "exchange.h"

namespace plumb::python {

nb::list from_findings(const std::vector<Finding>& findings);

nb::dict from_result(const Summary& summary);
nb::dict from_result(const Accuracy& accuracy);
nb::dict from_result(const Latency& latency);
nb::dict from_result(const Report& report);
nb::dict from_result(const Result& result);
nb::dict from_result(const Inspection& inspection);

}  // namespace plumb::python
