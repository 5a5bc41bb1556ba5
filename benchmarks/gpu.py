"""Measures plumb on Vulkan beside ncnn on the same device, and prints a Markdown table.

Where there is CUDA, eager PyTorch with cuDNN is measured too. Each time is for a batch of one, from
the input in the host's memory to the outputs there. The runtimes take turns, and each figure is the
least of the rounds' medians, since other work on the machine only adds time. Outputs are first
compared with ONNX Runtime's in float32 on the CPU. A runtime that disagrees is not timed, and makes
the exit status 1. It needs the environment of `make zoo`.

In FP16, plumb and ncnn both store halves and sum in float32. Times on a software driver say nothing
of a real GPU's. The part for PyTorch has not yet run on CUDA.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ncnn
import numpy as np
import onnxruntime
import torch
from measuring import (
    Array,
    PlumbError,
    median_ms,
    plumb,
    plumb_outputs,
    processor,
    sqnr_db,
    table_heading,
    table_row,
)
from runtimes import with_ncnn
from runtimes.peer import WARM_UP_RUNS, PeerError
from zoo.export import load
from zoo.fixed import Network, fixed

NETWORKS = ["resnet-50", "deit-tiny", "detr"]
RUNTIMES = ["plumb", "ncnn", "pytorch"]
PRECISIONS = ["fp32", "fp16"]
TITLES = ["Network", "Precision", "Runtime", "Time (ms)", "Over plumb's", "SQNR (dB)", "Placement"]
AGREEMENT_DB = 30  # Rounding to half precision alone leaves these networks well above this.


@dataclass
class Contender:
    title: str
    outputs: list[Array]
    time_ms: Callable[[int], float]  # The median of so many runs.
    placement: str = ""
    rounds_ms: list[float] = field(default_factory=list)


def ncnn_placement(net: Any) -> str:
    """ncnn says nothing when it leaves a layer to the CPU."""
    left = Counter(it.type for it in net.layers() if not it.support_vulkan and it.type != "Input")
    listed = ", ".join(f"{count} {kind}" for kind, count in left.items())
    return f"{listed} on the CPU" if left else "all on the device"


def ncnn_contender(network: Network, device: int, half: bool, half_arithmetic: bool) -> Contender:
    settings = {
        "use_vulkan_compute": True,
        "use_fp16_storage": half,
        "use_fp16_packed": half,
        "use_fp16_arithmetic": half_arithmetic,
    }
    net, picture = ncnn.Net(), np.load(network.sample)
    for setting, value in settings.items():
        setattr(net.opt, setting, value)
    net.set_vulkan_device(device)
    with_ncnn.load_into(net, with_ncnn.convert(network))
    # Loading turns off, in silence, whatever the device lacks.
    lost = [setting for setting, value in settings.items() if getattr(net.opt, setting) != value]
    if "use_vulkan_compute" in lost:
        sys.exit("ncnn will not run on this Vulkan device")

    def run() -> list[Array]:
        return with_ncnn.run_net(net, picture, sorted(net.output_names()))

    title = "ncnn, half arithmetic" if half_arithmetic else "ncnn"
    placement = "; without ".join([ncnn_placement(net), *lost])
    return Contender(title, run(), lambda runs: median_ms(run, runs, WARM_UP_RUNS), placement)


def plumb_bench(network: Network, runs: int, *flags: str) -> dict[str, Any]:
    timing = ("--runs", runs, "--warm-up", WARM_UP_RUNS)
    return plumb("bench", network.model, "--input", network.sample, *timing, *flags)


def plumb_contender(network: Network, device: str, precision: str) -> Contender:
    flags = ("--device", device, "--precision", precision)
    outputs = plumb_outputs(network.model, network.sample, *flags)

    def time_ms(runs: int) -> float:
        report = plumb_bench(network, runs, *flags)
        share, submissions = report["device"]["mac_share"], report["device"]["submissions"]
        contender.placement = f"{share:.1%} of MACs on the device; submissions: {submissions}"
        return float(report["latency_ms"]["median"])

    names = network.entry.outputs
    contender = Contender("plumb", [outputs[name] for name in names], time_ms)
    return contender


def pytorch_contender(network: Network, device: str, half: bool) -> Contender:
    torch.backends.cudnn.benchmark = True
    # By default cuDNN rounds float32 factors to TF32, which the others do not.
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    element = torch.float16 if half else torch.float32
    module = load(network.entry, [network.input]).to(device, element)
    picture = torch.from_numpy(np.load(network.sample))

    def run() -> list[Array]:
        with torch.inference_mode():
            return [each.float().cpu().numpy() for each in module(picture.to(device).to(element))]

    return Contender("PyTorch", run(), lambda runs: median_ms(run, runs, WARM_UP_RUNS), device)


def contenders(
    network: Network, precision: str, ncnn_device: int, options: argparse.Namespace
) -> Iterator[Contender]:
    half = precision == "fp16"
    if "plumb" in options.runtimes:
        yield plumb_contender(network, options.device, precision)
    if "ncnn" in options.runtimes:
        yield ncnn_contender(network, ncnn_device, half, half_arithmetic=False)
        if half and options.half_arithmetic:
            yield ncnn_contender(network, ncnn_device, half, half_arithmetic=True)
    if "pytorch" in options.runtimes and torch.cuda.is_available():
        yield pytorch_contender(network, "cuda", half)


def agreements_db(network: Network, entrants: list[Contender]) -> list[float]:
    """Of each one's worst output."""
    session = onnxruntime.InferenceSession(network.model, providers=["CPUExecutionProvider"])
    expected = session.run(None, {network.input: np.load(network.sample)})
    return [
        min(sqnr_db(*pair) for pair in zip(expected, each.outputs, strict=True))
        for each in entrants
    ]


def compare(network: Network, precision: str, device: int, options: argparse.Namespace) -> bool:
    """Prints a row for each runtime, and gives whether all were right."""
    entrants = list(contenders(network, precision, device, options))
    agreements = agreements_db(network, entrants)
    right = [each for each, db in zip(entrants, agreements, strict=True) if db >= AGREEMENT_DB]
    for _ in range(options.rounds):
        for each in right:
            each.rounds_ms.append(each.time_ms(options.runs))
    times = {each.title: min(each.rounds_ms) for each in right}
    for each, db in zip(entrants, agreements, strict=True):
        ms = times.get(each.title)
        ratio = f"{ms / times['plumb']:.2f}" if ms and "plumb" in times else ""
        cells = [f"{ms:.2f}" if ms else "**wrong**", ratio, f"{db:.0f}", each.placement]
        print(table_row([network.name, precision.upper(), each.title, *cells]), flush=True)
    return len(right) == len(entrants)


def find_ncnn_device(probe: Network, options: argparse.Namespace) -> int:
    """The two may number and prefer devices differently, so ncnn follows plumb's by its name."""
    names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
    _, _, number = options.device.partition(":")
    asked = int(number) if number else ncnn.get_default_gpu_index()
    if "plumb" in options.runtimes:
        wanted = plumb_bench(probe, 1, "--device", options.device)["device"]["name"]
        fitting = [index for index, name in enumerate(names) if name == wanted]
    else:
        wanted, fitting = options.device, [asked] if 0 <= asked < len(names) else []
    if not fitting:
        sys.exit(f"ncnn does not see {wanted}. It sees: {', '.join(names) or 'no device'}")
    return asked if asked in fitting else fitting[0]  # A machine may have two of a kind.


def describe_driver(info: Any) -> str:
    """ncnn gives only a number, whose meaning each vendor chooses, so vulkaninfo is asked first."""
    if shutil.which("vulkaninfo"):
        command = ["vulkaninfo", "--summary"]
        summary = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        name = re.escape(info.device_name())
        if found := re.search(rf"= {name}\n.*\n\s*driverName *= (.*)\n.*= (.*)", summary):
            return f"{found[1]}, {found[2]}"
    return f"version {info.driver_version():#x}"


def print_setting(ncnn_device: int, runtimes: list[str]) -> None:
    info = ncnn.get_gpu_info(ncnn_device)
    print(f"Device: {info.device_name()}. Driver: {describe_driver(info)}.")
    print(f"Host: {processor()}. ncnn {ncnn.__version__}.")
    if "pytorch" in runtimes and torch.cuda.is_available():
        versions = f"PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
        print(f"{versions} runs on {torch.cuda.get_device_name()}.")
    elif "pytorch" in runtimes:
        print("PyTorch is left out, since there is no CUDA device.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan", help="vulkan, or vulkan:N as plumb counts")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument(
        "--half-arithmetic", action="store_true", help="also time ncnn with its sums in FP16"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=5, help="timed runs in each round")
    options = parser.parse_args()
    if not re.fullmatch(r"vulkan(:\d+)?", options.device):
        parser.error("--device must be vulkan or vulkan:N")
    if min(options.rounds, options.runs) < 1:
        parser.error("--rounds and --runs must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    networks = [fixed(name) for name in options.networks]
    device = find_ncnn_device(networks[0], options)
    print_setting(device, options.runtimes)
    print("\n" + table_heading(TITLES), flush=True)
    verdicts = [
        compare(network, precision, device, options)
        for network in networks
        for precision in options.precisions
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PlumbError as error:
        sys.exit(str(error))
    except PeerError as error:
        sys.exit(f"ncnn failed: {error}")
