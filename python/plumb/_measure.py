"""Jobs that judge nothing. Their results have no verdict, and one that cannot be done raises."""

from typing import Unpack

from plumb import _core
from plumb._options import BenchKeywords, EvalKeywords, Model, RunKeywords, request_of
from plumb._reports import Fields, Summary
from plumb._samples import Data, FilePath


class Accuracy(Summary):
    """Metrics have names such as "top1" or "ap50", and all but "perplexity" go from 0 to 1."""

    samples: int
    reference: dict[str, float]
    """These are the float model's metrics."""
    engine: dict[str, float]
    """These are the metrics at the precision or on the runtime.

    It is empty without a precision, a reference or a runtime.
    """

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self.samples = fields["samples"]
        self.reference = fields["reference"]
        self.engine = fields["engine"]


class Latency(Summary):
    """This is the time from input buffers to output buffers."""

    median_ms: float
    min_ms: float
    p90_ms: float
    runs: int
    token_ms: float | None
    """With `generate`, this is the median for a token after the first."""

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self.median_ms = fields["median_ms"]
        self.min_ms = fields["min_ms"]
        self.p90_ms = fields["p90_ms"]
        self.runs = fields["runs"]
        self.token_ms = fields["token_ms"]


def eval(model: Model, data: Data | None = None, **options: Unpack[EvalKeywords]) -> Accuracy:
    """Scores a classifier, detector, segmentation or language model."""
    return Accuracy(_core.eval(request_of("eval", EvalKeywords, options, model=model, data=data)))


def bench(model: Model, data: Data | None = None, **options: Unpack[BenchKeywords]) -> Latency:
    """Times the model on the first sample, or on random inputs."""
    return Latency(_core.bench(request_of("bench", BenchKeywords, options, model=model, data=data)))


def run(model: Model, data: Data | None, path: FilePath, **options: Unpack[RunKeywords]) -> Summary:
    """Writes each sample's outputs to a folder.

    `Engine.run` gives them in memory.
    """
    request = request_of("run", RunKeywords, options, model=model, data=data, path=path)
    return Summary(_core.run(request))
