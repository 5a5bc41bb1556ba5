"""Quantizes an ONNX model with another tool, in a process that quantizing.py can measure.

Each tool is imported only when it is chosen, so that neither pays for the other.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from measuring import Array


def load(file: Path) -> dict[str, Array]:
    with np.load(file) as arrays:
        return dict(arrays)


def with_nncf(model: Path, samples: list[Path], output: Path, is_transformer: bool) -> None:
    os.environ["NNCF_CI"] = "1"  # It would otherwise report its use to its makers.
    # It imports these wherever they are installed, which would add to its time and memory.
    for unwanted in ("openvino", "torch"):
        sys.modules[unwanted] = None  # type: ignore[assignment]
    import nncf
    import onnx

    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantized = nncf.quantize(
        onnx.load(model), nncf.Dataset(samples, load), subset_size=len(samples), model_type=kind
    )
    onnx.save(quantized, output)


def with_onnxruntime(model: Path, samples: list[Path], output: Path) -> None:
    from onnxruntime import quantization

    feeds = map(load, samples)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    quantization.quantize_static(
        model, output, Reader(), quant_format=quantization.QuantFormat.QDQ, per_channel=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=["nncf", "onnxruntime"])
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path, help="a folder of .npz files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--transformer", action="store_true")
    arguments = parser.parse_args()
    samples = sorted(arguments.samples.iterdir())
    if arguments.tool == "nncf":
        with_nncf(arguments.model, samples, arguments.output, arguments.transformer)
    else:
        with_onnxruntime(arguments.model, samples, arguments.output)


if __name__ == "__main__":
    main()
