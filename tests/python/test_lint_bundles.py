"""Which files clang-tidy is given together."""

import pytest
from linting.bundles import bundled


def group_names(folder, texts, most):
    for name, text in texts.items():
        (folder / name).write_text(f"namespace plumb {{\n{text}\n}}\n")
    groups = bundled([folder / name for name in texts], most)
    return ["".join(source.name for source in group) for group in groups]


@pytest.mark.parametrize(
    "definition",
    [
        "constexpr int kMost = 8;",
        "std::vector<int> sizes_of(const Shape& shape) {}",
        "class Reader {};",
        "using Basis = ShapeWalk::Basis;",
        "#define TARGET 1",
    ],
)
def test_files_that_define_one_name_stay_apart(tmp_path, definition):
    texts = {"a": definition, "b": definition, "c": "int other() {}"}
    assert group_names(tmp_path, texts, 8) == ["ac", "b"]


def test_methods_and_locals_do_not_clash_and_a_full_bundle_is_closed(tmp_path):
    texts = {name: f"void {name.upper()}::run() {{\n  int count = 0;\n}}" for name in "abc"}
    assert group_names(tmp_path, texts, 2) == ["ab", "c"]
