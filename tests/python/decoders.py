"""Small language models, spelled as exporters spell them, and ONNX Runtime's view of them."""

from dataclasses import asdict, dataclass

import numpy as np
import onnx
from models import ModelBuilder, run_onnxruntime, value_info
from onnx import TensorProto, helper

VOCABULARY, WIDTH, HEADS, KEY_HEADS, LAYERS = 96, 64, 4, 2, 2
HEAD = WIDTH // HEADS
CACHE = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


@dataclass
class Decoder:
    """`Decoder(window=8).save(path)`. Models of one seed have the same weights."""

    # "matmul" repeats the keys for each head, "scaled" also scales them as PyTorch's own attention
    # does, "grouped" is GroupQueryAttention, and "einsum" is one that plumb does not know.
    attention: str = "matmul"
    positions: int = 400
    window: int = 0
    is_tied: bool = False
    is_merged: bool = False
    late_overflow: bool = False  # In float16, from position 32 on.
    loud_layer: bool = False
    multiplies_mask: bool = False  # As OPT does. In float16, a step on a cache gives NaN.
    long_after: int = 0  # A longer sequence has another table of positions, as in Phi-3.
    seed: int = 0

    def __str__(self):
        return (
            ",".join(
                f"{key}={it}" for key, it in asdict(self).items() if it != getattr(Decoder, key)
            )
            or "plain"
        )

    def save(self, path):
        model = self.merged() if self.is_merged else self.build(has_past=True)
        onnx.save(model, path)
        return path

    def build(self, has_past):
        self.net = net = ModelBuilder(seed=self.seed)
        self.has_past = has_past
        net.input("input_ids", ["batch", "tokens"], np.int64)
        net.input("attention_mask", ["batch", "total"], np.int64)
        for name in CACHE:
            net.input(f"past_key_values.{name}", ["batch", KEY_HEADS, "past", HEAD])
        table = net.random.normal(0, 1, (VOCABULARY, WIDTH)).astype(np.float32)
        x = net.op("Add", net.op("Gather", table, "input_ids"), self.position_term())
        self.mask = self.additive_mask()
        for layer in range(LAYERS):
            x = net.op("Add", x, self.attend(self.normalized(x), layer))
            hidden = net.op("Relu", self.project(self.normalized(x), WIDTH, 2 * WIDTH))
            gain = 12 if self.loud_layer and layer == 0 else 1
            x = net.op("Add", x, self.project(hidden, 2 * WIDTH, WIDTH, gain, f"down{layer}"))
        head = table.T.copy() if self.is_tied else net.weights(WIDTH, VOCABULARY, deviation=0.4)
        net.op("MatMul", self.normalized(x), head, name="logits")
        model = net.build("logits", *(f"present.{name}" for name in CACHE))
        del model.graph.value_info[:], model.graph.output[:]
        model.graph.output.append(value_info("logits", np.float32, ["batch", "tokens", VOCABULARY]))
        for name in CACHE:
            shape = ["batch", KEY_HEADS, "total", HEAD]
            model.graph.output.append(value_info(f"present.{name}", np.float32, shape))
        return model

    def merged(self):
        """One branch for the first step, and one for the others."""
        first, later = self.build(has_past=False), self.build(has_past=True)
        graph = later.graph
        branches = {"else_branch": as_branch(first, "first/"), "then_branch": as_branch(later, "")}
        outputs = [output.name for output in graph.output]
        branching = helper.make_node("If", ["use_cache_branch"], outputs, **branches)
        del graph.node[:], graph.initializer[:]
        graph.node.append(branching)
        graph.input.append(value_info("use_cache_branch", bool, [1]))
        return later

    def size_of(self, name):
        return self.net.op("Gather", self.net.op("Shape", name), 1)

    def position_term(self):
        net = self.net
        table = net.weights(self.positions, WIDTH, deviation=0.5)
        if self.attention == "grouped":
            total = self.size_of("attention_mask")
            places = net.op("Range", net.op("Sub", total, self.size_of("input_ids")), total, 1)
        else:
            places = net.input("position_ids", ["batch", "tokens"], np.int64)
        if self.long_after:
            short = net.op("Slice", net.op("Neg", table), [0], [self.long_after])
            is_long = net.op("Greater", self.size_of("attention_mask"), self.long_after)
            both = net.op("Concat", table, short, axis=0)
            first = net.op("Where", is_long, [0], [self.positions])
            last = net.op("Where", is_long, [self.positions], [2 * self.positions])
            table = net.op("Slice", both, first, last)
        term = net.op("Gather", table, places, name="position_table")
        if not self.late_overflow:
            return term
        far = net.op("Mul", net.op("Cast", net.op("Unsqueeze", places, [-1]), to=1), 8.0)
        distance = net.op("Sqrt", net.op("Mul", far, far, name="squared_position"))
        return net.op("Add", term, net.op("Mul", distance, net.weights(WIDTH, deviation=1e-3)))

    def additive_mask(self):
        net, total = self.net, self.size_of("attention_mask")
        rows = net.op("Range", net.op("Sub", total, self.size_of("input_ids")), total, 1)
        age = net.op("Sub", net.op("Unsqueeze", rows, [1]), net.op("Range", 0, total, 1))
        seen = net.op("GreaterOrEqual", age, 0)
        if self.window:
            seen = net.op("And", seen, net.op("Less", age, self.window))
        kept = net.op("Cast", net.op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        lowest = float(np.finfo(np.float32).min)
        mask = net.op("Where", net.op("And", seen, kept), 0.0, lowest)
        if not self.multiplies_mask:
            return mask
        is_prompt = net.op("Greater", self.size_of("input_ids"), 1)
        hidden = net.op("Cast", net.op("Not", seen), to=TensorProto.FLOAT)
        return net.op("Where", is_prompt, mask, net.op("Add", mask, net.op("Mul", hidden, lowest)))

    def normalized(self, x):
        return self.net.op("LayerNormalization", x, np.ones(WIDTH, np.float32))

    def project(self, x, rows, columns, gain=1, name=None):
        weights = self.net.weights(rows, columns, deviation=gain * rows**-0.5)
        return self.net.op("MatMul", x, weights, name=name)

    def attend(self, x, layer):
        query = self.project(x, WIDTH, WIDTH, 2)
        key, value = (self.project(x, WIDTH, KEY_HEADS * HEAD) for _ in range(2))
        spell = self.grouped if self.attention == "grouped" else self.spelled_out
        return self.project(spell(query, key, value, layer), WIDTH, WIDTH)

    def grouped(self, query, key, value, layer):
        net = self.net
        lengths = net.op("ReduceSum", "attention_mask", [1], keepdims=0)
        last = net.op("Cast", net.op("Sub", lengths, 1), to=TensorProto.INT32)
        total = net.op("Cast", self.size_of("attention_mask"), to=TensorProto.INT32)
        past = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        outputs = [f"attention{layer}", f"present.{layer}.key", f"present.{layer}.value"]
        node = helper.make_node(
            "GroupQueryAttention",
            [query, key, value, *past, last, total],
            outputs,
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            local_window_size=self.window or -1,
        )
        net.nodes.append(node)
        return outputs[0]

    def spelled_out(self, query, key, value, layer):
        net = self.net
        query = self.by_heads(query)
        keys, values = self.cached(key, f"{layer}.key"), self.cached(value, f"{layer}.value")
        across = net.op("Transpose", keys, perm=[0, 1, 3, 2])
        if self.attention == "scaled":
            root = HEAD**-0.25
            scores = net.op("MatMul", net.op("Mul", query, root), net.op("Mul", across, root))
        elif self.attention == "einsum":
            scores = net.op("Einsum", query, keys, equation="bhqd,bhkd->bhqk")
            scores = net.op("Mul", scores, HEAD**-0.5)
        else:
            scores = net.op("Div", net.op("MatMul", query, across), HEAD**0.5)
        weights = net.op("Softmax", net.op("Add", scores, self.mask), axis=-1)
        mixed = net.op("MatMul", net.op("Cast", weights, to=TensorProto.FLOAT), values)
        return net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def by_heads(self, x, name=None):
        apart = self.net.op("Reshape", x, [0, 0, -1, HEAD])
        return self.net.op("Transpose", apart, perm=[0, 2, 1, 3], name=name)

    def cached(self, fresh, name):
        net, present = self.net, f"present.{name}"
        if self.has_past:
            net.op("Concat", f"past_key_values.{name}", self.by_heads(fresh), axis=2, name=present)
        else:
            self.by_heads(fresh, present)
        copies = [1, 1, HEADS // KEY_HEADS, 1, 1]
        repeated = net.op("Expand", net.op("Unsqueeze", present, [2]), copies)
        return net.op("Reshape", repeated, [0, HEADS, -1, HEAD])


def as_branch(model, prefix):
    """The model's nodes, which read its inputs from outside."""
    graph = onnx.compose.add_prefix_graph(model.graph, f"branch/{prefix}", rename_inputs=False)
    del graph.input[:]
    return graph


def prompt(length, seed=0, batch=1):
    return np.random.default_rng(seed).integers(0, VOCABULARY, (batch, length))


def save_prompts(folder, count, length, seed=0):
    folder.mkdir()
    for index in range(count):
        np.savez(folder / f"{index:03}.npz", input_ids=prompt(length, 1000 * seed + index))
    return folder


def logits_of(path, ids, mask=None):
    """At every position, from one run in ONNX Runtime with an empty cache."""
    mask = np.ones_like(ids) if mask is None else mask
    empty = np.zeros((len(ids), KEY_HEADS, 0, HEAD), np.float32)
    feed = {f"past_key_values.{name}": empty for name in CACHE} | {
        "input_ids": ids,
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(axis=1) - 1, 0),
        "use_cache_branch": np.array([False]),
    }
    names = [given.name for given in onnx.load(path).graph.input]
    return run_onnxruntime(path, {name: feed[name] for name in names})["logits"]


def is_greedy(path, ids, tokens, mask=None):
    """Whether each of `tokens` is the likeliest after `ids` and those before it."""
    if mask is not None:
        mask = np.hstack([mask, np.ones_like(tokens)])
    logits = logits_of(path, np.hstack([ids, tokens]), mask)
    return np.array_equal(logits[:, ids.shape[1] - 1 : -1].argmax(axis=-1), tokens)


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def divergence(expected, actual):
    """The mean Kullback-Leibler divergence of a position, in nats."""
    wanted, found = log_softmax(expected), log_softmax(actual)
    return float(np.mean(np.sum(np.exp(wanted) * (wanted - found), axis=-1)))
