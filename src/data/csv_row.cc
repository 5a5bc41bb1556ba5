#include "data/csv_row.h"

#include <csv.h>

#include <memory>

#include "support/error.h"

namespace plumb {

std::vector<std::string> parse_csv_row(std::string_view line, char delimiter) {
  using Cells = std::vector<std::string>;
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> release(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });

  const auto on_cell = [](void* text, size_t size, void* cells) {
    static_cast<Cells*>(cells)->emplace_back(std::string_view(static_cast<char*>(text), size));
  };
  Cells cells;
  if (csv_parse(&parser, line.data(), line.size(), on_cell, nullptr, &cells) != line.size() ||
      csv_fini(&parser, on_cell, nullptr, &cells) != 0) {
    fail(ErrorKind::Malformed,
         "a quote is misplaced or left open; quote the whole cell, on one line, and double any "
         "quote inside it");
  }
  return cells;
}

}  // namespace plumb
