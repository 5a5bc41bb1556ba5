"""What `check --reference` costs, in forward passes, on two ResNet-50s with no name in common."""

import argparse
import tempfile
from pathlib import Path

import onnx
from measuring import plumb, processor, table_heading, table_row, timed
from networks import resnet50, write_random_images
from onnx import compose, numpy_helper

PLANTED_LAYER = 30


def with_flipped_kernels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Mirrors the weights of one late 3x3 convolution."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [constants[node.input[1]] for node in model.graph.node if node.op_type == "Conv"]
    weights = next(each for each in layers[PLANTED_LAYER:] if each.dims[-1] == 3)
    flipped = numpy_helper.to_array(weights)[..., ::-1, ::-1]
    weights.CopyFrom(numpy_helper.from_array(flipped, weights.name))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", nargs="+", type=int, default=[1, 4, 16])
    counts = parser.parse_args().samples
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        original, sound, wrong = (folder / f"{each}.onnx" for each in ("a", "sound", "wrong"))
        onnx.save(resnet50(), original)
        onnx.save(compose.add_prefix(resnet50(), "b_"), sound)
        onnx.save(with_flipped_kernels(onnx.load(sound)), wrong)
        bench = plumb("bench", original)
        forward = bench["latency_ms"]["median"] / 1e3
        print(f"{processor()}, {bench['threads']} threads: a pass takes {forward * 1e3:.0f} ms\n")
        print(
            table_heading(
                ["Samples", "Sound (s)", "Passes a sample", "Wrong (s)", "Passes a sample"]
            )
        )
        for count in counts:
            data = folder / f"samples_{count}"
            write_random_images(data, count)
            cells: list[object] = [count]
            for verdict, model in (("pass", sound), ("fail", wrong)):
                seconds = timed(verdict, "check", model, "--reference", original, "--input", data)
                cells += [f"{seconds:.1f}", f"{seconds / forward / count:.1f}"]
            print(table_row(cells), flush=True)


if __name__ == "__main__":
    main()
