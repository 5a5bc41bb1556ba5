#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plumb {

enum class CsvDialect {
  Csv,  ///< A comma ends a cell. So does a semicolon, which Excel writes in many countries.
  Tsv,  ///< A tab ends a cell.
};

/// The cells of one line, without their quotes. Fails if a quote is misplaced or left open.
std::vector<std::string> parse_csv_row(std::string_view line, CsvDialect dialect);

}  // namespace plumb
