#include "report/verdict_json.h"

#include "report/verdict_report.h"

namespace plumb {
namespace {

std::string_view distance_key(const Meaning& meaning) {
  if (meaning.kind == OutputKind::Embeddings) {
    return "cosine";
  }
  return meaning.has_classes() ? "divergence" : "largest_error";
}

Json output_json(const Verdict& verdict, const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  const Agreement* answers =
      measurement.is_whole_output() ? verdict.agreement_on(measurement) : nullptr;
  Json json = {
      {"output", measurement.probe.output},
      {"tensor", measurement.probe.tensor},
      {"kind", name_of(measurement.meaning.kind)},
      {"part", measurement.part.empty() ? Json() : Json(measurement.part)},
      {"place", measurement.place.empty() ? Json() : Json(measurement.place)},
      {"sqnr_db", worst == nullptr ? Json() : Json(worst->sqnr_db)},
      {"worst_sample", worst == nullptr ? Json() : Json(verdict.origins.at(worst->sample))},
      {"judged_samples", measurement.count_judged()},
      {"failed_samples", measurement.count_below(verdict.tolerance.pass_mark_db)},
      {"ruined_samples", verdict.is_excused(measurement) ? 0 : weight_of(measurement.ruined())},
      {"agreement", answers != nullptr && answers->total().count > 0
                        ? answers->total().agreement()
                        : measurement.mean_agreement()},
      {"message", summarize(verdict, measurement, /*with_answers=*/answers != nullptr)},
  };
  if (const std::optional<double> distance = measurement.distance()) {
    json[std::string(distance_key(measurement.meaning))] =
        measurement.meaning.kind == OutputKind::Embeddings ? 1 - *distance : *distance;
  }
  return json;
}

Json answers_json(const Verdict& verdict, const Agreement& agreement) {
  const Answers total = agreement.total();
  return {{"outputs", agreement.outputs},
          {"count", total.count},
          {"changed", total.changed},
          {"near_ties", total.ties},
          {"agreement", total.count > 0 ? Json(total.agreement()) : Json()},
          {"fails", agreement.fails()},
          {"message", describe(agreement, verdict.sample_noun())}};
}

}  // namespace

Json to_json(const Verdict& verdict) {
  Json outputs = Json::array();
  for (const Measurement& measurement : verdict.measurements) {
    outputs.push_back(output_json(verdict, measurement));
  }
  Json answers = Json::array();
  for (const Agreement& agreement : verdict.agreements) {
    answers.push_back(answers_json(verdict, agreement));
  }
  return {{"sqnr_db", verdict.sqnr_db()},
          {"agreement", verdict.agreement()},
          {"ruined_samples", verdict.count_ruined()},
          {"outputs", outputs},
          {"answers", answers}};
}

}  // namespace plumb
