#pragma once

#include <gmock/gmock.h>

#include <string>

#include "support/error.h"

namespace plumb::testing {

/// `EXPECT_THAT([&] { ... }, fails_saying("a phrase of the message"))`.
inline auto fails_saying(const std::string& phrase) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(phrase));
}

}  // namespace plumb::testing
