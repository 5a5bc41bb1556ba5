"""What calibrating, tuning and checking a model costs, in forward passes and in memory."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import onnx
from measuring import plumb, processor
from networks import mobilenet_v2, write_random_images

SAMPLE_COUNT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="default: MobileNetV2, on random data")
    parser.add_argument("samples", nargs="?", type=Path, help="a folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = arguments.model or folder / "model.onnx"
        samples = arguments.samples or folder / "samples"
        if not arguments.model:
            onnx.save(mobilenet_v2(), model)
        if not arguments.samples:
            write_random_images(samples, SAMPLE_COUNT)
        forward = plumb("bench", model, "--input", samples)["latency_ms"]["median"] / 1e3
        start = time.perf_counter()
        flags = ["--precision=int8", "--force"]
        plumb("convert", model, *flags, "--calibrate", samples, "-o", folder / "q.onnx")
        seconds = time.perf_counter() - start
        count = len(list(samples.iterdir()))
    mebibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{processor()}: {count} samples in {seconds:.1f} s and at most {mebibytes:.0f} MiB,")
    print(f"which is {seconds / forward / count:.0f} passes of {forward * 1e3:.2f} ms for each.")


if __name__ == "__main__":
    main()
