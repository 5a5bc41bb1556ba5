#pragma once

// The tuples of plumb/_requests.py, as the options of the C++ interface.

#include "exchange.h"

namespace plumb::python {

/// The bytes of a model stay with `source`.
Source to_source(nb::handle source);

BuildOptions to_building(nb::handle given);

/// A plumb._requests.Job, which must outlive this.
struct Job {
  explicit Job(nb::handle job);

  Source source;
  Data data;
  BuildOptions building;
  CheckOptions checking;
};

ConvertOptions to_conversion(nb::handle edits, const Job& job);

}  // namespace plumb::python
