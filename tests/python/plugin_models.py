"""Models with operators of other domains, and the compiling of plugins for them."""

import subprocess

import numpy as np
import onnx
from conftest import EXAMPLES
from models import ModelBuilder
from onnx import helper

UPSAMPLE_SOURCE = EXAMPLES / "plugin" / "upsample.c"
IMAGE = np.random.default_rng(0).normal(size=(1, 2, 3, 4)).astype(np.float32)


def compile_plugin(source, library, include, *flags):
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-fvisibility=hidden"]
    command = ["cc", "-shared", "-fPIC", *strict, f"-I{include}", *flags, source, "-o", library]
    subprocess.run(command, check=True)
    return library


def save(net, path, *outputs, version=1):
    """Nothing is declared about any result, so every type must be inferred."""
    infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(net.nodes, "test", net.inputs, infos, net.initializers)
    opsets = [("", net.opset), ("acme", version), ("test", version)]
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*each) for each in opsets])
    onnx.save(model, path)
    return path


def upsampling_model(path, version=1, **attributes):
    """y = upsample(x * x) + 1, which overflows in float16 where x is large."""
    net = ModelBuilder()
    x = net.input("x", IMAGE.shape)
    square = net.op("Mul", x, x, name="square")
    large = net.op("Upsample", square, name="up", domain="acme", **attributes)
    return save(net, path, net.op("Add", large, 1.0, name="y"), version=version)


def upsampled(x, factor=2):
    return x.repeat(factor, axis=2).repeat(factor, axis=3)
