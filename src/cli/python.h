#pragma once

#include <string>

namespace plumb::cli {

/// The Python of the virtual environment in which this program is installed, whether or not that is
/// activated. Empty if it is in none.
std::string own_python();

}  // namespace plumb::cli
