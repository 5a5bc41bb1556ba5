"""What --html does to files, and to the rest of a command's result."""

import faults
import pytest


@pytest.fixture
def check(plumb, tmp_path):
    faults.square_overflow().save(tmp_path)
    return lambda *flags: plumb("check", "model.onnx", "--input", "samples", *flags)


def test_it_changes_nothing_else(check, tmp_path):
    plain = check("--precision", "fp16").expect(1)
    with_page = check("--precision", "fp16", "--html", "new/page.html").expect(1)
    assert with_page.report == plain.report
    assert with_page.stdout == plain.stdout.replace(
        "Next:", "Wrote the report to new/page.html.\n\nNext:"
    )
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["page.html"]


@pytest.mark.parametrize("name", ["model.onnx", "./model.onnx", "samples/00.npz", "link.html"])
def test_no_input_is_overwritten(check, tmp_path, name):
    (tmp_path / "link.html").symlink_to("samples/01.npz")
    before = (tmp_path / name).read_bytes()
    check("--html", name).expect(2, "--html")
    assert (tmp_path / name).read_bytes() == before


def test_the_page_is_not_the_repaired_model(plumb, tmp_path):
    faults.square_overflow().save(tmp_path)
    flags = ["--input", "samples", "--precision", "fp16", "-o", "out.onnx"]
    plumb("fix", "model.onnx", *flags, "--html", "./out.onnx").expect(2, "both name")
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("name", ["-", "", "samples", "model.onnx/page.html"])
def test_an_impossible_file_is_refused_before_the_work(check, name):
    assert "verdict" not in check("--html", name).expect(2).report


def test_an_earlier_page_is_replaced_only_by_a_whole_one(check, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("earlier")
    check("--html", page, "--output", "no such tensor").expect(2)
    assert page.read_text() == "earlier"
    check("--html", page).expect(0)
    assert page.read_text().endswith("</html>\n")
