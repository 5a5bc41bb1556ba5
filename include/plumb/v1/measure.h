#pragma once

// Jobs that judge nothing. Their results have no verdict, and one that cannot be done throws.

#include <plumb/v1/diagnose.h>

#include <map>

namespace plumb::v1 {

/// The members are as in a Report.
struct Summary {
  std::vector<std::string> notes;
  std::string text;
  std::string json;
  std::string html;
  std::vector<std::string> files;
};

struct EvalOptions {
  ScoringOptions scoring = {};
  std::optional<Source> reference = {};  ///< The original from which the model was made.
  PageOptions html = {};
  int threads = 0;  ///< 0 is one for each available CPU.
  Progress progress = {};
  RuntimeOptions on = {};  ///< Score the model as it runs there.
};

/// Metrics have their names in JSON, such as "top1" or "ap50". All but "perplexity" go from 0 to 1.
struct Accuracy : Summary {
  size_t samples = 0;
  std::map<std::string, double> reference;  ///< Of the float model.
  std::map<std::string, double> engine;     ///< Empty without a precision, reference or runtime.
};

/// Accuracy on labelled data, beside float's.
PLUMB_API Accuracy eval(const Source& model, const Data& data, const BuildOptions& options = {},
                        const EvalOptions& evaluating = {});

struct BenchOptions {
  std::optional<int64_t> runs = {};     ///< By default, about two seconds' worth.
  std::optional<int64_t> warm_up = {};  ///< Untimed runs after the first. By default, 3.
  bool layers = false;                  ///< Add each step's time to text and JSON.
  int threads = 0;                      ///< 0 is one for each available CPU.
  Progress progress = {};
  std::optional<int64_t> generate = {};  ///< Time a decoder's generation of so many tokens.
};

struct Latency : Summary {
  double median_ms = 0;
  double min_ms = 0;
  double p90_ms = 0;
  size_t runs = 0;
  std::optional<double> token_ms;  ///< In a generation, the median for a token after the first.
};

/// Times the model on the first sample or, without data, on random inputs.
PLUMB_API Latency bench(const Source& model, const Data& data = {},
                        const BuildOptions& options = {}, const BenchOptions& timing = {});

struct RunOptions {
  std::string trace = {};         ///< A folder for the inputs and every layer's result.
  std::string trace_format = {};  ///< "npy", the default, "tidl" or "polygraphy".
  int threads = 0;                ///< 0 is one for each available CPU.
  Progress progress = {};
  std::optional<int64_t> generate = {};  ///< Write so many of a decoder's tokens, as "tokens".
};

/// Writes the outputs of each sample to `folder`, as one .npz. A Context gives them in memory.
PLUMB_API Summary run(const Source& model, const Data& data, const std::string& folder,
                      const BuildOptions& options = {}, const RunOptions& running = {});

}  // namespace plumb::v1
