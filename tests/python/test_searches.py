"""Searches that would be long: rounding that decides a length, and rounding that is everywhere."""

import faults
import numpy as np
import pytest
from faults import TOKENS, WIDTH, Case, dense, noise
from models import run_onnxruntime, sqnr_db
from strict import float32_nodes, run_strictly

import plumb as module

HALF = ("--precision", "fp16")


def stretch(net, frames, kind):
    """A signal with one value for each of the frames, whose number the data decides."""
    count = net.op("Cast", frames, to=7)
    if kind == "Expand":
        return net.op("Expand", np.float32([0.5]), net.op("Unsqueeze", count, [0]))
    return net.op("Mul", net.op("Cast", net.op("Range", 0, count, 1), to=1), 2.0**-10)


def speech(rounding="Ceil", kind="Range", spoil=lambda net, x: x, count=4):
    """Durations of up to 30 frames, of which float16 tips about one in a hundred."""
    net, x, samples = faults.start(count=count)
    level = net.op("Sigmoid", dense(net, spoil(net, dense(net, x)), name="predictor"))
    durations = net.op("Mul", level, 30.0)
    attributes = {"to": 7} if rounding == "Cast" else {}
    whole = net.op(rounding, durations, name="whole", **attributes)
    signal = stretch(net, net.op("ReduceSum", whole, keepdims=0), kind)
    audio = net.op("Mul", net.op("Cos", signal, name="vocoder"), 0.5, name="audio")
    return Case(net, [audio], samples)


def lengths_of(model, sample, run):
    return len(run(model, sample)["audio"])


@pytest.mark.parametrize(
    ("rounding", "kind"),
    [("Ceil", "Range"), ("Round", "Expand"), ("Floor", "Range"), ("Cast", "Expand")],
)
def test_the_node_that_decides_a_length_is_named_with_both_sizes(plumb, rounding, kind):
    case = speech(rounding, kind)
    model, data = case.save(plumb.folder)
    reply = plumb("check", model, "--input", data, *HALF).expect(1)
    assert reply.causes == [("precision-loss", "whole")]
    finding = reply.report["findings"][0]
    assert "predictor" in finding["nodes"] and "vocoder" not in finding["nodes"]

    plumb("convert", model, *HALF, "-o", "half.onnx").expect(0)
    sample = dict(np.load(plumb.folder / finding["sample"]))
    found = lengths_of(plumb.folder / "half.onnx", sample, run_strictly)
    wanted = lengths_of(model, sample, run_onnxruntime)
    assert f"the length is {found}, and should be {wanted}" in finding["message"]


def test_a_repaired_length_holds_on_other_data(plumb):
    model, data = speech().save(plumb.folder)
    plumb("fix", model, "--input", data, *HALF, "-o", "out.onnx").expect(0, "FIXED")
    assert "vocoder" not in float32_nodes(plumb.folder / "out.onnx")
    for sample in noise((1, TOKENS, WIDTH), count=24)[4:]:
        found = run_strictly(plumb.folder / "out.onnx", sample)["audio"]
        assert sqnr_db(run_onnxruntime(model, sample)["audio"], found) > 40


def test_a_fault_before_a_length_is_a_finding_though_the_model_cannot_run(plumb):
    def overflow(net, x):
        loud = net.op("Mul", x, 1000.0)
        square = net.op("Mul", loud, loud, name="square")
        return net.op("Div", square, square)

    def spoil(net, x):
        return net.op("Mul", x, overflow(net, x))

    model, data = speech(kind="Expand", spoil=spoil).save(plumb.folder)
    reply = plumb("check", model, "--input", data, *HALF).expect(1)
    assert reply.causes == [("overflow", "square"), ("precision-loss", "whole")]


def long_chain(first=lambda net, x: x):
    """600 nodes that each add one rounding error, which leaves the output at about 46 dB."""
    net, x, samples = faults.start()
    x = first(net, x)
    for _ in range(300):
        rotation = np.linalg.qr(net.random.normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
        x = net.op("Add", net.op("MatMul", x, rotation), net.weights(WIDTH, deviation=0.01))
    return Case(net, [x], samples)


@pytest.fixture
def chain(tmp_path):
    """Runs a job on such a model, at a pass mark this far above the healthy result."""

    def run(job, above_db, first=lambda net, x: x):
        (tmp_path / "healthy").mkdir()
        floor_db = module.check(*long_chain().save(tmp_path / "healthy"), precision="fp16").sqnr_db
        stages = []
        report = job(
            *long_chain(first).save(tmp_path),
            precision="fp16",
            min_sqnr_db=floor_db + above_db,
            progress=lambda stage, *_: stages.append(stage),
        )
        assert stages.count("Trying layers in float32") < 250
        return report

    return run


@pytest.mark.parametrize("above_db", [1, 8])
def test_diffuse_rounding_is_one_finding_and_is_not_searched_node_by_node(chain, above_db):
    (finding,) = chain(module.check, above_db).findings
    assert finding.cause == "precision-loss"
    assert "diffuse" in finding.message


def test_fix_does_not_chase_an_aim_that_only_diffuse_rounding_misses(chain):
    repair = chain(module.fix, -6)
    assert (repair.verdict, repair.changes) == ("pass", [])
    assert any("diffuse" in note for note in repair.notes)


def test_fix_reaches_a_mark_that_diffuse_rounding_misses(chain):
    repair = chain(module.fix, 1)
    assert repair.passed
    assert 0 < len(repair.to_dict()["float32_nodes"]) < 500


def cancelling(net, x):
    shifted = net.op("Add", x, 3000.0, name="shift")
    return net.op("Sub", shifted, 3000.0, name="back")


def test_a_local_fault_is_repaired_in_spite_of_diffuse_rounding(chain):
    repair = chain(module.fix, -6, cancelling)
    assert repair.passed
    assert repair.to_dict()["float32_nodes"] == ["shift", "back"]


def test_a_local_fault_is_told_from_diffuse_rounding(chain):
    local, diffuse = chain(module.check, 3, cancelling).findings
    assert {"shift", "back"} <= set(local.nodes) and len(local.nodes) < 40
    assert "diffuse" in diffuse.message


def deep_network(blocks, is_loud=lambda block: True):
    """Each block has a square, which overflows if it is loud, and a constant that underflows."""
    net, x, samples = faults.start(count=1)
    for block in range(blocks):
        gain = 1000.0 + block if is_loud(block) else 1.0
        loud = net.op("Mul", x, gain)
        square = net.op("Mul", loud, loud, name=f"square{block}")
        root = net.op("Sqrt", net.op("Add", square, 1e-9), name=f"root{block}")
        x = net.op("Cos", net.op("Div", root, gain))
    return Case(net, [x], samples)


def diagnose_counting(folder, case):
    """The findings, and how many trials and confirmations they took."""
    folder.mkdir()
    model, data = case.save(folder)
    stages = []
    report = module.check(
        model, data, precision="fp16", progress=lambda stage, *_: stages.append(stage)
    )
    return report.findings, len(stages)


def test_a_fault_in_every_block_takes_no_more_trials_in_a_deeper_model(tmp_path):
    steps = []
    for blocks in (80, 240):
        findings, count = diagnose_counting(tmp_path / str(blocks), deep_network(blocks))
        assert {finding.cause for finding in findings} == {"overflow"}
        assert all(finding.node.startswith("square") for finding in findings)
        assert any("not tried one by one" in finding.message for finding in findings)
        wide = {node for finding in findings for node in finding.nodes}
        assert wide >= {f"square{block}" for block in range(blocks)}
        assert len(wide) == 3 * blocks
        steps.append(count)
    assert steps[1] <= steps[0] + 10


def test_healthy_copies_are_not_blamed_with_a_faulty_one(tmp_path):
    case = deep_network(200, is_loud=lambda block: block in (17, 150))
    findings, count = diagnose_counting(tmp_path / "two", case)
    assert {finding.node for finding in findings} == {"square17", "square150"}
    assert count < 200


def test_every_copy_is_repaired_though_only_one_was_tried(plumb):
    model, data = deep_network(80).save(plumb.folder)
    plumb("fix", model, "--input", data, *HALF, "-o", "out.onnx").expect(0, "FIXED")
    sample = dict(np.load(data / "00.npz"))
    (wanted,) = run_onnxruntime(model, sample).values()
    (found,) = run_strictly(plumb.folder / "out.onnx", sample).values()
    assert sqnr_db(wanted, found) > 30
