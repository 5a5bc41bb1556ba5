#pragma once

#include "cli/command.h"
#include "report/redactor.h"

namespace plumb::cli {

inline Redactor redactor_for(const Arguments& arguments) {
  return {arguments.text("--on"), arguments.all("--runtime-option")};
}

}  // namespace plumb::cli
