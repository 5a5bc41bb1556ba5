#pragma once

// From the public options to a job's request, and from its report to the public one.

#include <plumb/v1/diagnose.h>

#include "api/boundary.h"
#include "jobs/jobs.h"

namespace plumb::api {

/// The model, and what to make of it.
jobs::Request request_of(const v1::Source& source, const v1::BuildOptions& options);

/// The same with data, and with how it is judged.
jobs::Request request_of(const v1::Source& source, const v1::Data& data,
                         const v1::BuildOptions& options, const v1::CheckOptions& checking);

/// `data` must outlive the result.
jobs::DataSource source_of(const v1::Data& data);

/// Takes the engine out of a report that has one.
v1::Engine engine_of(Report& report, const jobs::Request& request);

/// With the engine, if the job has made one.
v1::Result result_of(Report report, const jobs::Request& request);

}  // namespace plumb::api
