"""What `check` and `fix` cost, in forward passes, on a ViT-Small with an overflow planted."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measuring import plumb, processor, table_heading, table_row, timed
from networks import vit_small, write_random_images
from onnx import numpy_helper

PLANTED_BLOCK = 6
GAIN = 256


def with_overflow(model: onnx.ModelProto) -> onnx.ModelProto:
    """Makes one block's attention scores 65,536 times larger until they are scaled."""
    writers = {node.output[0]: node for node in model.graph.node}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def multiply(name: str, factor: float) -> None:
        scaled = numpy_helper.to_array(constants[name]) * np.float32(factor)
        constants[name].CopyFrom(numpy_helper.from_array(np.asarray(scaled), name))

    softmax = [node for node in model.graph.node if node.op_type == "Softmax"][PLANTED_BLOCK]
    scaling = writers[softmax.input[0]]
    multiply(scaling.input[1], GAIN**-2)
    for projection in writers[scaling.input[0]].input:
        node = writers[projection]
        while node.op_type != "LayerNormalization":
            if node.op_type in ("MatMul", "Add"):
                multiply(node.input[1], GAIN)
            node = writers[node.input[0]]
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", nargs="+", type=int, default=[1, 4, 16])
    counts = parser.parse_args().samples
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "vit.onnx"
        onnx.save(with_overflow(vit_small()), model)
        bench = plumb("bench", model)
        forward = bench["latency_ms"]["median"] / 1e3
        print(f"{processor()}, {bench['threads']} threads: a pass takes {forward * 1e3:.0f} ms\n")
        titles = ["Samples", "check (s)", "Passes a sample", "fix (s)", "Passes a sample"]
        print(table_heading(titles))
        for count in counts:
            data = folder / f"samples_{count}"
            write_random_images(data, count)
            flags = (model, "--precision", "fp16", "--input", data)
            cells: list[object] = [count]
            for seconds in (
                timed("fail", "check", *flags),
                timed("pass", "fix", *flags, "-o", folder / "fixed.onnx"),
            ):
                cells += [f"{seconds:.1f}", f"{seconds / forward / count:.0f}"]
            print(table_row(cells), flush=True)


if __name__ == "__main__":
    main()
