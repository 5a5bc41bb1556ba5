"""Every spelling of deformable convolution gives what ONNX's reference gives for DeformConv."""

import json

import numpy as np
import pytest
from layer_cases import Arrays, assert_agrees, assert_survives_damage, attempt, layer, run_reference

arrays = Arrays(2)


class Problem:
    """Two offset groups, and offsets that reach well beyond the picture."""

    def __init__(self, stride=(1, 1), padding=(1, 1), dilation=(1, 1), groups=1):
        size, kernel = np.array([5, 4]), np.array([3, 2])
        output = (size + 2 * np.array(padding) - (kernel - 1) * dilation - 1) // stride + 1
        self.x = arrays.normal(2, 4, *size)
        self.weights = arrays.normal(2, 4 // groups, *kernel)
        self.bias = arrays.normal(2)
        self.offsets = 2 * arrays.normal(2, 24, *output)
        self.logits = arrays.normal(2, 12, *output)
        self.mask = 1 / (1 + np.exp(-self.logits))
        self.pairs = {"stride": list(stride), "padding": list(padding), "dilation": list(dilation)}
        self.inputs = [self.x, self.offsets, self.mask, self.weights, self.bias]
        self.groups = groups

    def standard(self, has_bias=True, has_mask=True):
        return layer(
            "DeformConv",
            *(self.x, self.weights, self.offsets),
            self.bias if has_bias else None,
            self.mask if has_mask else None,
            strides=self.pairs["stride"],
            pads=self.pairs["padding"] * 2,
            dilations=self.pairs["dilation"],
            group=self.groups,
            offset_group=2,
        )

    def plugin(self, info, name="DCNv2"):
        both = np.concatenate([self.offsets, self.logits], axis=1)
        return layer("Plugin", self.x, both, self.weights, self.bias, name=name, info=info)


PLAIN = Problem()
UNEVEN = Problem(stride=(2, 1), padding=(2, 0), dilation=(1, 2))
GROUPED = Problem(stride=(2, 2), groups=2)

SPELLINGS = [
    (GROUPED.standard(), GROUPED.standard()),
    (
        layer("DCNv2", *UNEVEN.inputs, **UNEVEN.pairs, deformable_groups=2, domain="anything"),
        UNEVEN.standard(),
    ),
    (
        layer("DCNv2", *GROUPED.inputs[:4], stride=2, groups=2, deformable_group=2, opset=9),
        GROUPED.standard(has_bias=False),
    ),
    (UNEVEN.plugin(json.dumps({**UNEVEN.pairs, "deformable_groups": 2})), UNEVEN.standard()),
    (PLAIN.plugin('{"stride": 1, "deformable_groups": 2}'), PLAIN.standard()),
    *(
        (
            layer(
                "MMCVModulatedDeformConv2d",
                *GROUPED.inputs,
                **GROUPED.pairs,
                groups=2,
                deform_groups=2,
                domain=domain,
            ),
            GROUPED.standard(),
        )
        for domain in ("mmcv", "mmdeploy", "")
    ),
    (
        layer("ModulatedDeformConv2d", *GROUPED.inputs, stride=[2, 2], group=2, deformable_group=2),
        GROUPED.standard(),
    ),
    *(
        (
            layer(
                "deform_conv2d",
                *(UNEVEN.x, UNEVEN.weights, UNEVEN.offsets, UNEVEN.mask, UNEVEN.bias),
                *(2, 1, 2, 0, 1, 2, 1, 2, uses_mask),
                domain="torchvision",
            ),
            UNEVEN.standard(has_mask=uses_mask),
        )
        for uses_mask in (True, False)
    ),
]


@pytest.mark.parametrize(("case", "standard"), SPELLINGS, ids=str)
def test_spelling(plumb, case, standard):
    assert_agrees(plumb, case, run_reference, like=standard)


def test_a_plugin_without_info_has_one_offset_group(plumb):
    attempt(plumb, PLAIN.plugin("")).expect(2, "the offsets is 2x24x5x5, but must be 2x12x5x5")


def test_other_plugins_and_unknown_settings_are_refused(plumb):
    attempt(plumb, PLAIN.plugin("", name="HSwish")).expect(2, "the plugin 'HSwish'")
    attempt(plumb, PLAIN.plugin('{"im2col_step": 64}')).expect(2, "'im2col_step'")
    attempt(plumb, PLAIN.plugin("[" * 3000)).expect(2, "'info' must be")


def test_damaged_layers_are_computed_or_refused(plumb):
    assert_survives_damage(plumb, [case for case, _ in SPELLINGS])
