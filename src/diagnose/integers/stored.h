#pragma once

#include <map>

#include "compare/range_statistics.h"
#include "diagnose/integers/findings.h"
#include "quantize/quant_params.h"

namespace plumb {

/// The roundings of a model that arrives quantized: each QuantizeLinear of a tensor, with its
/// DequantizeLinear nodes, and each layer's weights where a reference has their float original.
///
/// A pair that is switched off keeps its clamp, since exporters fold ReLU into it. Only where the
/// reference's own tensor goes past it is the clamp let out.
class StoredQuantizers final : public Quantizers {
 public:
  /// `reference` may be null. Otherwise `reference_ranges` are its own.
  StoredQuantizers(const Graph& graph, const Graph* reference,
                   const RangeStatistics& reference_ranges);

  const std::vector<Quantizer>& all() const override { return quantizers_; }
  Graph with_only(const QuantizerSet& active) const override { return edited(active, {}); }

  struct Place {
    NodeId node = kNone;  // the QuantizeLinear, or the layer
    QuantParams grid;
    Interval clamp;
    Tensor weights;  // the reference's
    size_t axis = 0;
  };

  /// What stands at a place in an experiment.
  struct Substitute {
    size_t position = kNone;
    QuantParams grid;
    Tensor weights;
  };

  const Graph& graph() const { return graph_; }
  const Place& place(size_t position) const { return places_[position]; }

  /// The model in which nothing is rounded but the substitute.
  Graph with(const Substitute& substitute) const { return edited({}, substitute); }

 private:
  void add_pair(NodeId id, const Graph* reference, const RangeStatistics& reference_ranges);
  void add_weights(NodeId id, const std::map<std::string, Tensor>& originals);
  Graph edited(const QuantizerSet& active, const Substitute& substitute) const;

  const Graph& graph_;
  std::vector<Quantizer> quantizers_;
  std::vector<Place> places_;
};

/// Tests the usual suspects one by one, each by the change that would cure it alone. `ranges` are
/// those of the model with no rounding done.
Reason find_reason(const StoredQuantizers& quantizers, const Sensitivity& sensitivity,
                   const Effect& effect, const RangeStatistics& ranges, Workspace& workspace);

}  // namespace plumb
