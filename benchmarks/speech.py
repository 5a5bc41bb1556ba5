"""What `check` and `fix` cost on Piper, a voice whose output changes length in float16.

The voice is downloaded once, into the cache of huggingface_hub, which `make zoo` installs.

Rounding changes the length of the speech, so both commands must search for the nodes that decide
it.
"""

import json
import resource
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from measuring import plumb, processor, table_heading, table_row

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SCALES = (0.667, 1.0, 0.8)  # of the noise, the length and the durations' noise

# Each with its phonemes, in the notation of espeak-ng. They fail in different ways.
SENTENCES = {
    "The quick brown fox jumps over the lazy dog.": (
        "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
    ),
    "The birch canoe slid on the smooth planks.": (
        "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks."  # noqa: RUF001
    ),
    "Hello world, this is a test.": "həlˈoʊ wˈɜːld, ðɪs ɪz ɐ tˈɛst.",  # noqa: RUF001
}


def write_sample(path: Path, phonemes: str, config_path: Path) -> None:
    """Piper marks both ends of a sentence, and puts a pad after each phoneme."""
    config = json.loads(config_path.read_text(encoding="utf-8"))
    ids = [config["phoneme_id_map"][each][0] for each in "_".join(f"^{phonemes}$")]
    np.savez(path, input=[ids], input_lengths=[len(ids)], scales=np.array(SCALES, np.float32))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    model = hf_hub_download(REPOSITORY, VOICE)
    config = Path(hf_hub_download(REPOSITORY, f"{VOICE}.json"))
    print(f"{processor()}, 1 thread\n")
    print(table_heading(["Sentence", "First finding", "check (CPU s)", "Repair", "fix (CPU s)"]))
    with tempfile.TemporaryDirectory() as name:
        sample = Path(name) / "sentence.npz"
        flags = (model, "--precision", "fp16", "--input", sample, "--threads", 1)
        for sentence, phonemes in SENTENCES.items():
            write_sample(sample, phonemes, config)
            start = cpu_seconds()
            findings = plumb("check", *flags)["findings"]
            checked = cpu_seconds()
            repair = plumb("fix", *flags, "-o", Path(name) / "fixed.onnx")
            share = repair.get("float32_mac_share")
            cells = [
                sentence,
                f"{findings[0]['cause']} at `{findings[0]['node']}`" if findings else "none",
                f"{checked - start:.1f}",
                "none" if share is None else f"{share:.0%} of the MACs in float32",
                f"{cpu_seconds() - checked:.1f}",
            ]
            print(table_row(cells), flush=True)


if __name__ == "__main__":
    main()
