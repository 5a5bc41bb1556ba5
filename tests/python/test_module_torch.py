"""A PyTorch module as the reference, with each of its exporters. `make test-torch` runs it."""

import copy

import numpy as np
import pytest

import plumb

torch = pytest.importorskip("torch")
nn = torch.nn

SHAPE = (1, 3, 16, 16)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.act = nn.ReLU(inplace=True)
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        return x + self.act(self.norm(self.conv(x)))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.blocks = nn.Sequential(Block(), Block())
        self.up = nn.Upsample(scale_factor=2, mode="bilinear")
        self.norm = nn.LayerNorm(8)
        self.act = nn.GELU()
        self.drop = nn.Dropout()
        self.head = nn.Linear(8, 20)

    def forward(self, image):
        x = self.up(self.blocks(self.stem(image))).flatten(2).transpose(1, 2)
        return {"features": x, "tokens": self.head(self.drop(self.act(self.norm(x))))}


@pytest.fixture(params=[False, True], ids=["torchscript", "dynamo"])
def export(request, tmp_path):
    def save(module):
        path = tmp_path / "model.onnx"
        example = (torch.zeros(SHAPE),)
        torch.onnx.export(
            copy.deepcopy(module).eval(), example, path, opset_version=18, dynamo=request.param
        )
        return path

    return save


@pytest.fixture
def data():
    return list(np.random.default_rng(0).normal(size=(3, *SHAPE)).astype(np.float32))


def test_a_sound_export_passes_and_the_module_is_left_as_it_was(export, data):
    module = Network().train()
    before = copy.deepcopy(module.state_dict())
    assert plumb.check(export(module), data, reference=module).passed
    assert all(each.training and not each._forward_hooks for each in module.modules())
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())


FAULTS = {
    "up": lambda net: setattr(net.up, "align_corners", True),
    "norm": lambda net: setattr(net.norm, "eps", 0.1),
    "act": lambda net: setattr(net, "act", nn.SiLU()),
    "blocks.1.norm": lambda net: net.blocks[1].norm.running_mean.fill_(0.3),
    "head": lambda net: net.head.bias.data.zero_(),
    "stem": lambda net: net.stem.weight.data.copy_(net.stem.weight.data.flip(1)),
}


@pytest.mark.parametrize("submodule", FAULTS)
def test_a_finding_names_the_submodule(export, data, submodule):
    exported = Network()
    FAULTS[submodule](exported)
    report = plumb.check(export(exported), data, reference=Network())
    assert [(each.cause, each.reference_node) for each in report.findings] == [
        ("model-difference", submodule)
    ]


def test_a_late_difference_does_not_hide_an_early_one(export, data):
    exported = Network()
    FAULTS["up"](exported)
    exported.act = nn.GELU(approximate="tanh")
    report = plumb.check(export(exported), data, reference=Network())
    assert [each.reference_node for each in report.findings] == ["up", "act"]


def test_a_submodule_that_the_export_lacks_is_listed(export, data):
    exported = Network()
    exported.blocks[1].norm = nn.Identity()
    report = plumb.check(export(exported), data, reference=Network())
    assert "the reference runs blocks.1.norm: BatchNorm2d" in report.findings[0].message
    assert "selected" not in str(report)


def test_a_module_that_cannot_take_the_inputs_is_refused(export, data):
    with pytest.raises(plumb.Error, match=r"the reference fails on the model's inputs.*16, 16"):
        plumb.check(export(Network()), data, reference=nn.Linear(5, 5))
