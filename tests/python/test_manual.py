"""The manual: each block is run, and what its prose names exists."""

import re

import pytest
from conftest import EXAMPLES, ROOT
from manual import PAGES, Reader, blocks_of, missing_from, prose_of
from manual_stand_ins import write_stand_ins

MOST_WORDS = 20_000
CASES_PAGE = EXAMPLES / "cases" / "README.md"

# The flags of other programs that the manual mentions.
FOREIGN_FLAGS = {
    "--dumpRawBindingsToFile",
    "--exportOutput",
    "--includeDataTransfers",
    "--save-inputs",
    "--save-outputs",
    "--saveAllDebugTensors",
    "--shapes",
    "--trt-outputs",
    "--useDLACore",
}


def name_of(page):
    return "cases" if page == CASES_PAGE else page.stem


def spans_of(page):
    return re.findall(r"`([^`]+)`", prose_of(page))


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES), CASES_PAGE], ids=name_of)
def test_every_block_runs_and_prints_what_is_shown(page, tmp_path):
    write_stand_ins(tmp_path, name_of(page))
    reader = Reader(tmp_path)
    for block in blocks_of(page):
        reader.follow(block)


def test_shown_output_may_differ_only_in_its_numbers():
    printed = "FAIL  In float16, 'y' has NaN in 3 of 8 samples.\n\noverflow at a (Mul, 1x4)"
    shown = "FAIL  In float16, 'y' has NaN\n  in 10 of 1,000 ...\n\noverflow at a (Mul, 2x9)"
    assert missing_from(printed, shown) == []
    assert missing_from(printed, "FAIL  In float32, ...") == ["FAIL In float32,"]
    assert missing_from(printed, "overflow at b") == ["overflow at b"]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*PAGES, CASES_PAGE, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+)\.md", PAGES[0].read_text()))
    assert linked == {page.stem for page in PAGES[1:]}


def test_the_sources_name_only_pages_that_exist():
    for folder in ("src", "include", "python", "examples", "tests", "benchmarks", "tools"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cc", ".c", ".py", ".proto", ".sh"):
                for name in re.findall(r"\bdocs/[\w-]+\.md", path.read_text()):
                    assert (ROOT / name).exists(), f"{path} names {name}"


def test_flags_and_targets_in_prose_exist(plumb):
    flag = re.compile(r"(?<![\w-])--[A-Za-z][\w-]*")
    flags = set(flag.findall(plumb("manual", with_json=False).expect(0).stdout)) | FOREIGN_FLAGS
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for page in PAGES:
        for span in spans_of(page):
            assert set(flag.findall(span)) <= flags, f"{page.name}: {span}"
            assert set(re.findall(r"^make ([\w-]+)", span)) <= set(targets), f"{page.name}: {span}"


def test_the_architecture_names_files_that_exist():
    paths = [span for span in spans_of(ROOT / "docs" / "architecture.md") if "/" in span]
    assert paths
    assert [
        each for each in paths if not (ROOT / "src" / each).exists() and not (ROOT / each).exists()
    ] == []


def test_the_json_page_names_only_keys_that_are_written():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.*"))
    keys = [span for span in spans_of(ROOT / "docs" / "json.md") if re.fullmatch(r"\w+", span)]
    assert [key for key in keys if f'"{key}"' not in sources] == []


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= MOST_WORDS
