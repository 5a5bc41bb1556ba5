#pragma once

#include <string>

#include "graph/attributes.h"

namespace plumb {

/// An attribute's value for a message: "0.1", "[2, 2]", "linear". A tensor of over 8 elements is
/// given by its shape.
std::string spell(const AttributeValue& value);

}  // namespace plumb
