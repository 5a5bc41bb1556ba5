"""A transformer's OpenVINO IR is right on the CPU, and NaN in float16 on a GPU that has a bug."""

from pathlib import Path

from making import Weights, convert_to_ir, write_onnx, write_pictures
from walkthrough import Step, add_stand_in, walk_through

# As in T2T-ViT's performer, exponentials take the place of a softmax, with no maximum subtracted.
# There are as many tokens as features, so a lost transpose breaks no shape.
NETWORK = """
transformer (float[1, 3, 16, 16] image) => (float[1, 10] logits)
<int64[3] token_shape = {1, 16, 16}, int64[1] last = {2}>
{
    patches = Conv <strides = [4, 4]> (image, patch_weights)
    tokens = Reshape (patches, token_shape)

    queries = MatMul (tokens, query_weights)
    keys = MatMul (tokens, key_weights)
    keys_transposed = Transpose <perm = [0, 2, 1]> (keys)
    scores = MatMul (queries, keys_transposed)
    exp = Exp (scores)
    total = ReduceSum (exp, last)
    attention = Div (exp, total)
    mixed = MatMul (attention, tokens)

    pooled = ReduceMean <axes = [1], keepdims = 0> (mixed)
    logits = MatMul (pooled, class_weights)
}
"""

DATA = "--input pictures --mean 128 --scale 1/64"
GPU = "--on 'exec:python3 stand_in.py --bug transpose'"
STEPS = [
    Step(
        "The logits are NaN on the GPU, for which a script stands in. Is it float16, or a bug?",
        f"check vit.xml --precision fp16 {DATA} {GPU}",
        status=1,
    ),
    Step(
        "No release of the runtime would cure that overflow. Repair it, and any bug behind it.",
        f"fix vit.xml --precision fp16 {DATA} {GPU} -o fixed.onnx",
    ),
    Step(
        "Run the repaired file there, against the original.",
        f"check fixed.onnx --reference vit.xml {DATA} {GPU}",
    ),
]


def write_files(folder: Path) -> None:
    random = Weights()
    weights = {
        "patch_weights": random(16, 3, 4, 4),
        "query_weights": random(16, 16, gain=1.6),
        "key_weights": random(16, 16, gain=1.6),
        "class_weights": random(16, 10),
    }
    write_onnx(folder / "vit.onnx", NETWORK, weights)
    convert_to_ir(folder / "vit.onnx")
    write_pictures(folder / "pictures", 16, [1] * 8)
    add_stand_in(folder)


if __name__ == "__main__":
    walk_through(write_files, STEPS)
