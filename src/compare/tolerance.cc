#include "compare/tolerance.h"

#include <algorithm>

namespace plumb {

Tolerance Tolerance::of(const NumberFormat& format, std::optional<double> min_sqnr_db,
                        bool holds_out) {
  const double mark = min_sqnr_db.value_or(default_pass_mark(format));
  // Float32 has no rounding to excuse: under its mark, something else is being computed.
  const bool yields = !min_sqnr_db && format.type != DType::Float32;
  return {.pass_mark_db = mark,
          .is_median = format.is_quantized(),
          .ruin_db = format.is_quantized() ? std::min(mark, mark / 2) : kBrokenDb,
          .holds_out = holds_out && format.is_quantized(),
          .counts_answers = true,
          .is_mark_given = min_sqnr_db.has_value(),
          .least_agreement = mark < default_pass_mark(format) ? 0 : kLeastAgreement,
          .sure_agreement = yields ? std::optional(kSureAgreement) : std::nullopt};
}

Tolerance Tolerance::for_data(const Judging& judging, bool is_random) const {
  Tolerance own = *this;
  own.counts_answers = counts_answers && !is_random;
  own.excuses_chance = !judging.min_agreement && !judging.has_own_judge();
  if (judging.has_own_judge()) {
    own.least_agreement = kLeastAgreement;
    own.sure_agreement = is_mark_given ? std::nullopt : std::optional(kSureAgreement);
  }
  if (judging.max_divergence && !max_divergence) {
    own.max_divergence = judging.max_divergence;
    own.least_agreement = 0;
    own.sure_agreement.reset();
  }
  if (judging.min_agreement) {
    own.least_agreement = *judging.min_agreement;
    own.sure_agreement = own.sure_agreement ? judging.min_agreement : std::nullopt;
  }
  return own;
}

double default_pass_mark(const NumberFormat& format) {
  if (format.type == DType::Float32) {
    return 60;
  }
  const int significant_bits =
      format.is_quantized() ? format.bits : format_of(format.type).precision_bits;
  return significant_bits > 8 ? 30 : 15;
}

}  // namespace plumb
