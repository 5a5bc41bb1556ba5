"""docs/operators.md is what the program says of its operators."""

from conftest import ROOT

PAGE = ROOT / "docs" / "operators.md"


def test_the_operator_page_is_current(plumb):
    printed = plumb("inspect", "--operators").expect(0).stdout
    assert PAGE.read_text() == printed, "run: build/plumb inspect --operators > docs/operators.md"
