#pragma once

// From the public options to a job's request.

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

Limits limits_of(const v1::Limits& given);

/// `name` is empty for a model's only input.
void add_shape(jobs::Request& request, const std::string& name, const Shape& shape);

void add_scoring(jobs::Request& request, const v1::ScoringOptions& given);

/// For a job that has a page.
void add_page(jobs::Request& request, const v1::PageOptions& page);

}  // namespace plumb::api
