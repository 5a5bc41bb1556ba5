"""The lint rule that keeps each folder of src/ from including later ones."""

import pytest
from linting.layering import violations


@pytest.mark.parametrize(
    ("name", "line", "phrase"),
    [
        ("high/a.cc", '#include "low/b.h"', None),
        ("low/deep/a.cc", '#include "low/b.h"', None),
        ("low/a.cc", "#include <hwy/highway.h>", None),
        ("low/a.cc", '#include "high/b.h"', "later layer"),
        ("low/a.cc", "#  include <high/b.h>", "later layer"),
        ("low/a.cc", '#include "low/../high/b.h"', "by its path from src/"),
        ("stray/a.cc", "", "not a layer"),
        ("low/a.cc", "#include <high>", None),
    ],
)
def test_layering(tmp_path, name, line, phrase):
    (tmp_path / "CMakeLists.txt").write_text("plumb_layer(low fmt::fmt)\nplumb_layer(high)\n")
    file = tmp_path / "src" / name
    file.parent.mkdir(parents=True)
    file.write_text(line)
    found = violations(tmp_path, [file])
    assert [phrase in each for each in found] == ([] if phrase is None else [True])
