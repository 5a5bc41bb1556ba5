#include "targets/tidl/layer_csv.h"

#include <fmt/core.h>

#include <cmath>

#include "support/printable.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kHeading =
    "id,kind,output,node,input_ids,input_shape,output_shape,macs,weight_bits,weight_step,"
    "weight_max,weight_mean,mean_error,max_error,weight_sqnr_db,per_channel_sqnr_db\r\n";
constexpr size_t kWeightColumns = 8;
constexpr size_t kListedRank = 4;

std::string text_cell(const std::string& name) {
  const std::string text = printable(name);
  const size_t first = text.find_first_not_of(' ');
  const bool is_formula = first != std::string::npos &&
                          std::string_view("=+-@").find(text[first]) != std::string_view::npos;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char letter : text) {
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return cell + '"';
}

std::string shape_cell(std::optional<Shape> shape) {
  if (!shape) {
    return "";
  }
  shape->insert(shape->begin(), kListedRank - std::min(shape->size(), kListedRank), 1);
  return to_string(*shape);
}

std::vector<std::string> weight_cells(const std::optional<tidl::WeightError>& error) {
  if (!error) {
    return std::vector<std::string>(kWeightColumns);
  }
  std::vector<std::string> cells = {std::to_string(error->bits)};
  for (const double number : {error->step, error->peak, error->mean_size, error->mean_error,
                              error->max_error, error->sqnr_db, error->per_channel_sqnr_db}) {
    cells.push_back(std::isfinite(number) ? fmt::format("{:.6g}", number) : "");
  }
  return cells;
}

}  // namespace

std::string to_csv(const std::vector<tidl::TableRow>& rows) {
  std::string text(kHeading);
  for (size_t id = 0; id < rows.size(); ++id) {
    const tidl::TableRow& row = rows[id];
    std::vector<std::string> inputs;
    for (const size_t input : row.inputs) {
      inputs.push_back(std::to_string(input));
    }
    text += fmt::format("{},{},{},{},{},{},{},{},{}\r\n", id, text_cell(row.kind),
                        text_cell(row.output), text_cell(row.node), join(inputs, " "),
                        inputs.empty() ? "" : shape_cell(rows[row.inputs.front()].shape),
                        shape_cell(row.shape), row.macs, join(weight_cells(row.weights), ","));
  }
  return text;
}

}  // namespace plumb
