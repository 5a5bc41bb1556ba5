#include "data/csv_row.h"

#include <csv.h>

#include <memory>

#include "support/error.h"

namespace plumb {

std::vector<std::string> parse_csv_row(std::string_view line, CsvDialect dialect) {
  using Cells = std::vector<std::string>;
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> release(&parser, csv_free);

  // libcsv takes only one delimiter but any set of terminators, so each cell is read as a record.
  int (*const ends_csv_cell)(unsigned char) = [](unsigned char c) {
    return c == ',' || c == ';' ? 1 : 0;
  };
  int (*const ends_tsv_cell)(unsigned char) = [](unsigned char c) { return c == '\t' ? 1 : 0; };
  csv_set_delim(&parser, '\n');
  csv_set_term_func(&parser, dialect == CsvDialect::Csv ? ends_csv_cell : ends_tsv_cell);
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });

  const auto on_text = [](void* text, size_t size, void* cells) {
    static_cast<Cells*>(cells)->back() = std::string_view(static_cast<char*>(text), size);
  };
  const auto on_end = [](int /*terminator*/, void* cells) {
    static_cast<Cells*>(cells)->emplace_back();
  };
  Cells cells(1);
  if (csv_parse(&parser, line.data(), line.size(), on_text, on_end, &cells) != line.size() ||
      csv_fini(&parser, on_text, nullptr, &cells) != 0) {
    fail(ErrorKind::Malformed,
         "a quote is misplaced or left open; quote the whole cell, on one line, and double any "
         "quote inside it");
  }
  return cells;
}

}  // namespace plumb
