#include "report/terminal.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <functional>

#include "support/json.h"

namespace plumb {
namespace {

std::string printed(TerminalTraits traits, const std::function<void(Terminal&)>& print) {
  char* buffer = nullptr;
  size_t size = 0;
  std::FILE* stream = ::open_memstream(&buffer, &size);
  Terminal terminal(stream, traits);
  print(terminal);
  std::fclose(stream);
  std::string text(buffer, size);
  std::free(buffer);
  return text;
}

TEST(Terminal, SpellsOutWhatCouldDriveIt) {
  EXPECT_EQ(printable("größe 猫"), "größe 猫");
  EXPECT_EQ(printable("a\n\x1b[0m"), "a\\x0a\\x1b[0m");
  EXPECT_EQ(printable("\xC2\x9B"), "\\u009b");
  EXPECT_EQ(printable("\xFF\xE0\x80\x80\xE7\x8C"), "\\xff\\xe0\\x80\\x80\\xe7\\x8c");
}

TEST(Terminal, WrapsBetweenWordsOnly) {
  const auto print = [](Terminal& out) {
    out.paragraph({"one ", styled("two", Style::Bad), ", three unbreakable_name x"}, 1, 2);
  };
  EXPECT_EQ(printed({.width = 10}, print), " one two,\n   three\n   unbreakable_name\n   x\n");
  EXPECT_EQ(printed({}, print), " one two, three unbreakable_name x\n");
}

TEST(Terminal, AlignsByWhatIsSeen) {
  const Table table{.columns = {{}, {.align = Align::Right}},
                    .rows = {{"猫é", "1"}, {styled("a", Style::Bold), "100"}}};
  EXPECT_EQ(printed({.colour = true}, [&](Terminal& out) { out.table(table); }),
            "猫é    1\n\x1b[1ma\x1b[0m    100\n");
}

TEST(Json, KeepsItsOrderAndIsAlwaysValid) {
  Json value;
  value["z"] = std::vector<double>{1.5, std::nan(""), HUGE_VAL};
  value["a"] = "replaced";
  value["a"] = "\"\xFF";
  value["count"] = size_t{3};
  EXPECT_EQ(json_text(value), "{\"z\":[1.5,null,null],\"a\":\"\\\"\uFFFD\",\"count\":3}");
}

}  // namespace
}  // namespace plumb
