#pragma once

// The file that --html names.

#include <span>
#include <string>

#include "cli/command.h"

namespace plumb::cli {

std::vector<Option> page_options(const Command& command);

/// Fails before the work if the file cannot be written, or would replace one that is no web page.
void prepare_page_file(const Arguments& arguments);

/// `words` are the command and its arguments.
void write_page_file(const Invocation& invocation, std::span<const std::string> words);

}  // namespace plumb::cli
