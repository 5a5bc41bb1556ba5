#pragma once

#include <plumb/v1/engine.h>

#include <functional>

namespace plumb::v1 {

/// Called often, on the caller's thread; `total` is 0 where it is not known. To cancel, throw: the
/// exception reaches the caller unchanged.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

struct CheckOptions {
  std::optional<Source> reference = {};    ///< The float32 original of a model that is narrow.
  std::optional<double> min_sqnr_db = {};  ///< The pass mark. By default, the precision's.
  bool layers = false;                     ///< Add each layer's range and error to text and JSON.
  int threads = 0;                         ///< 0 is one for each available CPU.
  Progress progress = {};
  bool force = false;  ///< For `build`: give the engine even if it fails.
};

/// At an integer precision, only `allow_float32` may be changed.
struct RepairOptions {
  bool allow_float32 = true;  ///< Nodes may be kept in float32.
  bool allow_edits = true;    ///< Constants may be clamped, raised and rescaled.
  double headroom = 2;        ///< The factor by which values should stay below overflow.
};

/// One root cause.
struct Finding {
  std::string cause;  ///< As in JSON: "overflow", "underflow", "constant-range" and so on.
  std::string node;   ///< The model's own name for the node to blame.
  std::string message;
  std::string remedy;
  std::vector<std::string> nodes;  ///< Those that recover the outputs when they run in float32.
};

/// Only a check that finds no fault can be inconclusive.
enum class Outcome { Pass, Fail, Inconclusive };

/// Why a check that found no fault does not show that the model is right.
struct Doubt {
  std::string reason;  ///< As in JSON: "made-up-inputs", "no-reference" and so on.
  std::string message;
  std::string remedy;  ///< What would settle it.
};

struct Report {
  bool passed = false;  ///< Whether `verdict` is Pass.
  /// Of the worst output and sample or, for integers, the median sample unless one is ruined. NaN
  /// if it is not finite, or if nothing was compared.
  double sqnr_db = 0;
  std::vector<Finding> findings;  ///< Worst first; none unless it failed.
  std::vector<std::string> notes;
  std::string text;  ///< As the command prints it.
  std::string json;  ///< As the command writes it.
  Outcome verdict = Outcome::Fail;
  std::vector<Doubt> doubts;
};

/// A report, and the engine unless it was refused or no repair was found.
struct Result : Report {
  std::optional<Engine> engine;
};

/// Does the model survive the precision on this data? If not, where and why?
PLUMB_API Report check(const Source& model, const Data& data, const BuildOptions& options = {},
                       const CheckOptions& checking = {});

/// Builds and checks. There is no engine if the check fails, unless `force` is set.
PLUMB_API Result build(const Source& model, const Data& data, const BuildOptions& options = {},
                       const CheckOptions& checking = {});

/// The cheapest repair that passes on the data.
PLUMB_API Result fix(const Source& model, const Data& data, const BuildOptions& options = {},
                     const CheckOptions& checking = {}, const RepairOptions& repairs = {});

}  // namespace plumb::v1
