"""The time for each token of SmolLM2-135M in plumb, ONNX Runtime and llama.cpp, as a table.

It needs the environment of `make zoo`, and llama-bench and llama-quantize on the PATH. Build those
for the processor, since conda-forge's use no AVX. ONNX Runtime runs plumb's files, and llama.cpp
the same weights at as many bits each. The three take turns, and each figure is the best round's,
since other work on the machine only adds time.

Each token reads every weight once. So the table also gives the least time that memory allows: the
size of the weights over the bandwidth, which is measured after each row.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import onnxruntime
import transformers
from measuring import Array, plumb, processor, table_heading, table_row
from zoo.cache import CACHE
from zoo.datasets import manual_sentences

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = CACHE / "decoding"
PROMPT_TOKENS, NEW_TOKENS, CALIBRATION_PROMPTS = 128, 64, 8
PROBE_BYTES = 1 << 30

# Both llama.cpp and this option round each block of a row to 8 bits.
PACKED = ("--precision", "int4", "--activation-bits", "8")


@dataclass
class Form:
    title: str
    llama_type: str
    flags: tuple[str, ...]
    runs_in_onnxruntime: bool = True


FORMS = [
    Form("float32", "F32", ()),
    Form("bfloat16", "BF16", ("--precision", "bf16"), runs_in_onnxruntime=False),
    Form("8.5 bits", "Q8_0", (*PACKED, "--max-size", "1G")),
    Form("4.5 bits", "Q4_0", (*PACKED, "--max-divergence", "100")),
]

LLAMA_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "post_attention_layernorm": "ffn_norm",
    "input_layernorm": "attn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


@dataclass
class Times:
    prompt_ms: float
    token_ms: float


def output_of(*words: object) -> str:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def write_gguf(path: Path) -> None:
    """Only for timing: it has no vocabulary, and its rotary channels are not reordered."""
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    for name, weights in model.named_parameters():
        renamed = name
        for old, new in LLAMA_NAMES.items():
            renamed = renamed.replace(old, new)
        writer.add_tensor(renamed, weights.detach().float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_prompts(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ids = transformers.AutoTokenizer.from_pretrained(REPOSITORY).encode(
        " ".join(manual_sentences())
    )
    for index in range(CALIBRATION_PROMPTS):
        np.savez(folder / f"{index}.npz", input_ids=[ids[index * PROMPT_TOKENS :][:PROMPT_TOKENS]])


def prepare(form: Form) -> tuple[Path, Path]:
    """The ONNX file and llama.cpp's, which are made once."""
    exported, floats, prompts = FOLDER / "model.onnx", FOLDER / "source.gguf", FOLDER / "prompts"
    if not floats.exists():
        task = ("--task", "text-generation-with-past")
        output_of(sys.executable, "-m", "optimum.exporters.onnx", "-m", REPOSITORY, *task, FOLDER)
        write_prompts(prompts)
        write_gguf(floats)
    own, theirs = (FOLDER / f"{form.llama_type}{suffix}" for suffix in (".onnx", ".gguf"))
    if not own.exists():
        output_of("llama-quantize", "--pure", floats, theirs, form.llama_type)
        samples = ("--input", prompts, "--force") if form.flags else ()
        plumb("convert", exported, *form.flags, *samples, "-o", own)
    return own, theirs


def time_plumb(model: Path, prompt: Path, threads: int) -> Times:
    flags = ("--input", prompt, "--generate", NEW_TOKENS, "--threads", threads, "--runs", 2)
    report = plumb("bench", model, *flags)
    return Times(report["prompt_ms"]["median"], report["token_ms"]["median"])


def time_onnxruntime(model: Path, prompt: Path, threads: int) -> Times:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    pasts = [given for given in session.get_inputs() if given.name.startswith("past")]
    times: list[float] = []
    for _ in range(2):  # The first warms it up.
        cache: list[Array] = [np.zeros((1, it.shape[1], 0, it.shape[3]), "f") for it in pasts]
        ids, times = np.load(prompt)["input_ids"], []
        for length in range(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS):
            feed = {given.name: past for given, past in zip(pasts, cache, strict=True)} | {
                "input_ids": ids,
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - ids.size, length)[None],
            }
            start = time.perf_counter()
            logits, *cache = session.run(None, feed)
            times.append(1e3 * (time.perf_counter() - start))
            ids = logits[:, -1:].argmax(axis=-1)
    return Times(times[0], statistics.median(times[1:]))


def time_llama(model: Path, threads: int) -> Times:
    def least_ms(*flags: object) -> float:
        words = ("llama-bench", "-m", model, "-t", threads, "-r", 2, "-o", "json", *flags)
        return float(min(json.loads(output_of(*words))[0]["samples_ns"])) / 1e6

    generating = least_ms("-p", 0, "-n", NEW_TOKENS, "-d", PROMPT_TOKENS)
    return Times(least_ms("-p", PROMPT_TOKENS, "-n", 0), generating / NEW_TOKENS)


def bandwidth(threads: int) -> float:
    """Bytes a second, of reading far more memory than the caches hold."""
    parts = np.array_split(np.ones(PROBE_BYTES // 4, np.int32), threads)
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            seconds.append(time.perf_counter() - start)
    return PROBE_BYTES / min(seconds)


def measure(form: Form, threads: int, rounds: int) -> list[object]:
    own, theirs = prepare(form)
    prompt = FOLDER / "prompts" / "0.npz"
    times: list[list[Times]] = [[], [], []]
    for _ in range(rounds):
        times[0].append(time_plumb(own, prompt, threads))
        if form.runs_in_onnxruntime:
            times[1].append(time_onnxruntime(own, prompt, threads))
        times[2].append(time_llama(theirs, threads))
    tokens = [f"{min(it.token_ms for it in each):.2f}" if each else "" for each in times]
    prompts = [f"{min(it.prompt_ms for it in each):.0f}" if each else "-" for each in times]
    reading = 1e3 * theirs.stat().st_size / bandwidth(threads)
    return [form.title, threads, *tokens, f"{reading:.2f}", " / ".join(prompts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    print(f"{processor()}\n")
    runtimes = [f"{name} (ms)" for name in ("plumb", "ONNX Runtime", "llama.cpp")]
    print(table_heading(["Weights", "Threads", *runtimes, "Reading them (ms)", "Prompt (ms)"]))
    for form in FORMS:
        for threads in arguments.threads:
            print(table_row(measure(form, threads, arguments.rounds)), flush=True)


if __name__ == "__main__":
    main()
