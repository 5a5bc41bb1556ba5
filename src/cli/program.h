#pragma once

#include <cstdint>

#include <span>
#include <string>

namespace plumb::cli {

enum class ExitStatus : uint8_t {
  Done = 0,          ///< Done, or passed.
  Wrong = 1,         ///< Judged wrong, or no repair was found.
  NotDone = 2,       ///< The job could not be done.
  Inconclusive = 3,  ///< No fault was found, and none was ruled out.
};

/// Does what the words after the program's name ask. Any failure becomes a message and a status.
ExitStatus run_program(std::span<const std::string> words);

}  // namespace plumb::cli
