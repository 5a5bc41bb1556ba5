"""ncnn, on files from pnnx. benchmarks/gpu.py runs the same files on Vulkan."""

import re
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from measuring import Array
from zoo.fixed import Network

from runtimes.peer import PeerError, Runner, converted, run_converter

LAYERS = "model.ncnn.param"
NARROW_SETTINGS = [
    "use_bf16_packed",
    "use_bf16_storage",
    "use_fp16_arithmetic",
    "use_fp16_packed",
    "use_fp16_storage",
]

# The keys under which ncnn's Reshape takes its sizes, outermost first, for each rank.
RESHAPE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}


def version() -> str:
    return ncnn.__version__


def load_into(net: Any, layers: Path) -> None:
    if net.load_param(str(layers)) or net.load_model(str(layers.with_suffix(".bin"))):
        raise PeerError("it cannot load what pnnx has written")


def run_net(net: Any, sample: Array, names: list[str]) -> list[Array]:
    """ncnn's tensors have no batch axis, so it is taken off and put back."""
    item = sample[0] if sample.dtype == np.float32 else sample[0].astype(np.int32)
    with net.create_extractor() as extractor:
        extractor.input("in0", ncnn.Mat(item))
        results = [extractor.extract(name) for name in names]
        if any(status for status, _ in results):
            raise PeerError(f"it cannot compute {', '.join(names)}")
        return [np.array(result)[None] for _, result in results]


def replace_squeezes(layers: Path, sample: Array) -> None:
    """ncnn has no Squeeze for Vulkan, and would go to the CPU and back for each. It has Reshape."""
    net = ncnn.Net()
    load_into(net, layers)

    def as_reshape(squeeze: re.Match[str]) -> str:
        shape = run_net(net, sample, [squeeze["result"]])[0].shape[1:]
        sizes = [f"{key}={size}" for key, size in zip(RESHAPE_KEYS[len(shape)], shape, strict=True)]
        return " ".join(["Reshape", squeeze["wiring"], *sizes])

    pattern = r"(?m)^Squeeze +(?P<wiring>\S+ +1 1 \S+ (?P<result>\S+)).*"
    text = layers.read_text(encoding="utf-8")
    layers.write_text(re.sub(pattern, as_reshape, text), encoding="utf-8")


def convert(network: Network) -> Path:
    def write(folder: Path) -> None:
        import pnnx  # It imports PyTorch, which takes seconds.

        link = folder / "model.onnx"  # pnnx writes beside its input.
        link.symlink_to(network.model)
        # Without the flag it would round the weights.
        run_converter([pnnx.EXEC_PATH, link.name, "fp16=0"], folder / LAYERS)
        for by_product in [link, *folder.glob("*pnnx*")]:
            by_product.unlink()
        replace_squeezes(folder / LAYERS, np.load(network.sample))

    return converted(network, "ncnn", write) / LAYERS


def load(network: Network, file: Path, threads: int) -> Runner:
    net = ncnn.Net()
    net.opt.num_threads = threads
    for setting in ["use_vulkan_compute", *NARROW_SETTINGS]:
        setattr(net.opt, setting, False)
    load_into(net, file)
    names = [f"out{index}" for index in range(len(network.entry.outputs))]
    return lambda sample: run_net(net, sample, names)
