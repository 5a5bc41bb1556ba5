#include "cli/idle_flags.h"

#include <fmt/core.h>

#include "cli/integer_options.h"
#include "cli/options.h"

namespace plumb::cli {
namespace {

class IdleFlags {
 public:
  IdleFlags(const Command& command, const Arguments& arguments)
      : command_(command.name), arguments_(arguments) {}

  std::vector<std::string> find() && {
    if (arguments_.has("--operators")) {
      find_beside_operators();
      return std::move(notes_);
    }
    if (integer_bits_named(arguments_.text("--precision"))) {
      find_with_integers();
    } else {
      find_with_floats();
    }
    find_without_data();
    if (!arguments_.has("--html")) {
      note("--html-pictures", "no page was written");
    }
    return std::move(notes_);
  }

 private:
  void note(const std::string& option, std::string_view reason) {
    if (is_from_user(arguments_, option)) {
      notes_.push_back(fmt::format("{} had no effect, since {}", option, reason));
    }
  }

  /// Where a verdict is given, the calibration data stands in for a missing --input.
  bool judges_calibration_data() const {
    const bool judges = command_ == "check" || command_ == "fix" || command_ == "build" ||
                        command_ == "reduce" ||
                        (command_ == "convert" && arguments_.has("--precision"));
    return judges && (!arguments_.has("--input") ||
                      arguments_.all("--input") == arguments_.all("--calibrate"));
  }

  void find_beside_operators() {
    for (const auto& given : arguments_.values()) {
      if (given.first != "--operators" && given.first != "--json") {
        note(given.first, "--operators lists only what plumb can run");
      }
    }
  }

  void find_with_integers() {
    if (arguments_.has("--traces")) {
      note("--for", "--traces judges a run that is already over");
    }
  }

  void find_with_floats() {
    if (!judges_calibration_data()) {
      note("--calibrate", "nothing was quantized");
    }
    // Where a model is written, it also decides the repairs and the advice.
    const bool hands_over = arguments_.has("--on") && arguments_.text("--for") == "tensorrt";
    if (command_ != "fix" && command_ != "convert" && !hands_over) {
      note("--for", "nothing was quantized");
    }
    if (arguments_.text("--precision", "fp16") != "fp16" && !arguments_.has("--layer-precision")) {
      note("--accumulate", "no node computes in float16");
    }
  }

  /// Other commands refuse these without pictures, or record them in an engine file.
  void find_without_data() {
    const bool reads_none = !arguments_.has("--input") && !arguments_.has("--calibrate");
    if (reads_none && (command_ == "inspect" || command_ == "convert")) {
      for (const char* option : {"--round-inputs", "--mean", "--scale", "--channel-order",
                                 "--resize", "--shorter-side", "--resize-filter"}) {
        note(option, "no data was read");
      }
    }
  }

  const std::string& command_;
  const Arguments& arguments_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> notes_on_idle_flags(const Command& command, const Arguments& arguments) {
  return IdleFlags(command, arguments).find();
}

}  // namespace plumb::cli
