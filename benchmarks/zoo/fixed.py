"""A published network with one input of a fixed shape, from which every runtime starts."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import Array

from zoo.cache import CACHE, exported
from zoo.catalog import CATALOG, CLASSIFIERS, Entry

ENTRIES = CATALOG | CLASSIFIERS
PASSAGES = 10
PASSAGE_TOKENS = 128

# These would rearrange attention until pnnx no longer finds ncnn's fused layers in it.
UNWANTED_PASSES = ["MatMulAddFusion", "TransposeOptimizer"]


@dataclass(frozen=True)
class Network:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def entry(self) -> Entry:
        return ENTRIES[self.name]

    @property
    def input(self) -> str:
        return "input_ids" if self.entry.medium == "text" else "pixel_values"

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def samples(self) -> list[Path]:
        return sorted((self.folder / "samples").iterdir())

    @property
    def sample(self) -> Path:
        """The one that is timed."""
        return self.samples[0]


def pictures(entry: Entry) -> list[dict[str, Array]]:
    """The photographs and their mirror images, in one size, which a detector's input follows."""
    from PIL import ImageOps

    from zoo.export import picture_preparer
    from zoo.inputs import photographs

    prepare, fitted = picture_preparer(entry), [ImageOps.fit(x, (600, 400)) for x in photographs()]
    return [prepare([each]) for each in (*fitted, *map(ImageOps.mirror, fitted))]


def passages(entry: Entry) -> list[dict[str, Array]]:
    """Each fills the length, so that all have the same mask."""
    import transformers

    from zoo.datasets import manual_sentences

    tokenize = transformers.AutoTokenizer.from_pretrained(entry.repository)
    texts = [" ".join(manual_sentences()[first::PASSAGES]) for first in range(PASSAGES)]
    shape = {"truncation": True, "max_length": PASSAGE_TOKENS}
    return [dict(tokenize([text], return_tensors="np", **shape)) for text in texts]


def write_fixed_model(source: Path, sample: dict[str, Array], target: Network) -> None:
    """Fixes the shape and folds the constants, since ncnn cannot compute shapes or masks."""
    import onnx
    import onnxruntime

    model = onnx.load(source)
    graph = model.graph
    del graph.input[:], graph.value_info[:]
    for name, array in sample.items():
        if name == target.input:
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, array.shape))
        else:
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    options = onnxruntime.SessionOptions()
    # At this level ONNX Runtime writes only standard operators.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target.model)
    onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=UNWANTED_PASSES,
    )


def fixed(name: str) -> Network:
    """The folder appears only once it is complete."""
    network = Network(CACHE / "fixed" / name)
    if not network.folder.exists():
        draft = Network(CACHE / "fixed" / "drafts" / name)
        shutil.rmtree(draft.folder, ignore_errors=True)
        (draft.folder / "samples").mkdir(parents=True)
        samples = (passages if network.entry.medium == "text" else pictures)(network.entry)
        for index, sample in enumerate(samples):
            np.save(draft.folder / "samples" / f"{index:02}.npy", sample[network.input])
        write_fixed_model(exported(name) / "model.onnx", samples[0], draft)
        draft.folder.rename(network.folder)
    return network
