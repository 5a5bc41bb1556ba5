"""The Python module: diff."""

import numpy as np
import pytest

import plumb

PICTURE = np.random.default_rng(0).random((1, 3, 8, 12), np.float32)


def test_arrays_bytes_and_files(tmp_path):
    assert plumb.diff(PICTURE, PICTURE.copy())
    report = plumb.diff(PICTURE, PICTURE[:, ::-1])
    assert [each.cause for each in report.findings] == ["channel-order"]

    fed = PICTURE.transpose(0, 2, 3, 1).astype(np.float16).tobytes()
    report = plumb.diff(PICTURE, fed)
    assert [each.cause for each in report.findings] == ["element-type", "layout"]

    np.save(tmp_path / "right.npy", PICTURE)
    (tmp_path / "fed.bin").write_bytes(fed)
    assert "NHWC" in str(plumb.diff(tmp_path / "right.npy", tmp_path / "fed.bin"))
    with pytest.raises(plumb.Error, match="two paths or none"):
        plumb.diff(PICTURE, tmp_path / "fed.bin")
