#pragma once

// The tensors of a reference on one sample, among which another model's are looked for.

#include <map>
#include <string>
#include <vector>

#include "align/axis_map.h"
#include "candidates/workspace.h"

namespace plumb {

struct ReferenceTensor {
  std::string name;
  std::string node;  ///< The node or submodule that computes it. Empty for an input.
  std::string op;
  Tensor values;
  ValueId id = kNone;              ///< In the reference's graph. kNone inside a module.
  std::vector<size_t> successors;  ///< Those that are computed from it, by position.
};

/// A tensor of the reference's that one of the model's holds, perhaps in another form.
struct Counterpart {
  size_t position = kNone;
  AxisMap axes;   ///< From the reference's layout to the model's.
  Tensor scales;  ///< If present, the model's is so many times as large, as equalization makes it.
  double db = 0;  ///< How closely they agree, with the mean left out.

  explicit operator bool() const { return position != kNone; }

  /// The reference's values as the model should have them.
  Tensor in_model_form(const Tensor& values) const;
};

class ReferenceRun {
 public:
  /// `reference` is in float32, and may call a module.
  ReferenceRun(const Graph& reference, const Sample& sample, Workspace& workspace);

  /// The inputs, then what is computed from them, in running order.
  const std::vector<ReferenceTensor>& tensors() const { return tensors_; }
  const ReferenceTensor& operator[](size_t position) const { return tensors_[position]; }

  /// kNone if that value was not recorded, or there is no tensor of that name.
  size_t position_of(ValueId id) const { return by_id_[id]; }
  size_t position_of(const std::string& name) const;

  /// The tensors that agree with `values` at a few hundred places, best first. Their `db` is only
  /// that of those places.
  std::vector<Counterpart> lookalikes(const Tensor& values);

  /// `values` against one tensor, in that tensor's closest layout. Without such a layout, it is
  /// kBrokenDb. With `fits_scales`, it has a factor for each channel, if those differ from 1.
  Counterpart compare(const Tensor& values, size_t position, bool fits_scales = false) const;
  double db_of(const Tensor& values, const Counterpart& counterpart) const;

  /// The first `count` tensors after `starts` for which `is_wanted`, nearest first.
  std::vector<size_t> followers(const std::vector<size_t>& starts, size_t count,
                                const std::function<bool(size_t)>& is_wanted) const;

 private:
  struct Sketch {
    Counterpart counterpart;
    std::vector<float> samples;
  };

  size_t add(ReferenceTensor tensor, const std::vector<size_t>& predecessors);
  std::vector<size_t> add_module_layers(const Tensors& inputs, const Node& call,
                                        std::vector<size_t> last);
  void name_after_submodule(ReferenceTensor& output) const;

  std::vector<ReferenceTensor> tensors_;
  std::vector<size_t> by_id_;
  std::map<std::string, size_t> by_name_;
  std::map<Shape, std::vector<Sketch>> sketches_;  // by the shape that they are read as
};

}  // namespace plumb
