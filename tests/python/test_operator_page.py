from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"


def test_the_operator_page_is_current(plumb):
    printed = plumb("inspect", "--operators").expect(0).stdout
    assert PAGE.read_text() == printed, "run: build/plumb inspect --operators > docs/operators.md"
