"""What every text report does for its reader: the answer first, and one next step last."""

import shlex

import faults
import numpy as np
import pytest
from conftest import KEYPAD
from faults import Case

FP16 = ["--precision", "fp16"]
KEYPAD_WORDS = [KEYPAD / "model.onnx", "--input", KEYPAD / "samples"]


def lines_of(reply):
    return reply.stdout.splitlines()


def check(plumb, case, *flags):
    model, data = case.save(plumb.folder)
    return plumb("check", model, "--input", data, *flags)


def test_the_first_line_counts_answers_and_has_no_decibels(plumb):
    reply = plumb("check", *KEYPAD_WORDS, *FP16).expect(1)
    changed = round(reply.report["answers"][0]["changed"])
    headline = f"In float16, the best class changes on {changed} of 12 samples."
    assert lines_of(reply)[0] == "FAIL  " + headline
    assert reply.report["message"] == headline


def test_an_output_without_answers_leads_with_its_error_in_percent(plumb):
    net, x, samples = faults.start()
    right = Case(net, [net.op("Tanh", x, name="y")], samples)
    (plumb.folder / "right").mkdir()
    reference, _ = right.save(plumb.folder / "right")
    net, x, samples = faults.start()
    wrong = Case(net, [net.op("Mul", net.op("Tanh", x), 1.25, name="y")], samples)
    reply = check(plumb, wrong, "--reference", reference).expect(1)
    assert lines_of(reply)[0].endswith(
        "'y' is wrong in 4 of 4 samples, with an error of up to 25%."
    )


def test_an_inconclusive_check_leads_with_its_doubt_and_ends_with_what_settles_it(plumb):
    reply = plumb("check", KEYPAD / "model.onnx", *FP16).expect(3)
    assert lines_of(reply)[0].endswith("the inputs were random.")
    assert lines_of(reply)[-1] == "Next: " + reply.report["doubts"][0]["remedy"]
    assert reply.stdout.count(reply.report["doubts"][0]["remedy"]) == 1


def test_the_last_line_is_a_command_that_works(plumb):
    reply = plumb("check", *KEYPAD_WORDS, *FP16, "--html", "page.html").expect(1, "page.html")
    assert reply.stdout.count("Next:") == 1
    label, program, *words = shlex.split(lines_of(reply)[-1])
    assert (label, program) == ("Next:", "plumb")
    assert lines_of(plumb(*words).expect(0, "FIXED"))[-1].startswith("Next: Use model.fp16.onnx.")


def test_a_lone_remedy_is_the_next_step(plumb):
    expected = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype(np.float32)
    np.save(plumb.folder / "a.npy", expected)
    np.save(plumb.folder / "b.npy", expected[:, ::-1])
    reply = plumb("diff", "a.npy", "b.npy").expect(1)
    (finding,) = reply.report["findings"]
    assert lines_of(reply)[-1] == "Next: " + finding["remedy"]
    assert reply.stdout.count(finding["remedy"]) == 1


def test_three_findings_are_printed_in_full_and_the_json_has_all(plumb):
    net, x, samples = faults.start()
    outputs = []
    for index, op in enumerate(["Abs", "Neg", "Relu", "Floor", "Identity"]):
        loud = net.op("Mul", net.op(op, x), 5e4 + index, name=f"loud{index}")
        outputs.append(net.op("Div", loud, 5e4))
    reply = check(plumb, Case(net, outputs, samples), *FP16).expect(1)
    count = len(reply.report["findings"])
    assert count > 3
    assert reply.stdout.count("Confirmed:") == 3
    assert f"And {count - 3} more" in reply.stdout


def test_without_data_the_next_step_is_to_give_some(plumb):
    net, x, _ = faults.start()
    model = net.save(plumb.folder / "m.onnx", net.op("Div", net.op("Mul", x, 1e6), 1e6))
    reply = plumb("check", model, *FP16).expect(1)
    assert lines_of(reply)[-1] == "Next: Give real samples with --input."


@pytest.mark.parametrize("flags", [["--no-fp32"], ["--for", "openvino"]])
def test_without_a_repair_the_next_step_names_what_forbade_one(plumb, flags):
    reply = plumb("fix", *KEYPAD_WORDS, *FP16, "--min-sqnr", 120, *flags, "-o", "out.onnx")
    last = lines_of(reply.expect(1, "NO REPAIR"))[-1]
    assert last.startswith(f"Next: If you can do without {' '.join(flags)} and --min-sqnr")


def test_a_repair_that_is_all_float32_says_so(plumb):
    reply = plumb("fix", *KEYPAD_WORDS, *FP16, "--min-sqnr", 120, "-o", "out.onnx")
    reply.expect(0, "little of the work is left in fp16")


def test_the_headline_does_not_vouch_for_an_output_that_was_not_recorded(plumb):
    net, x, samples = faults.start(count=1)
    case = Case(net, [net.op("Tanh", net.op("Neg", net.op("Abs", x, name="a"), name="b"))], samples)
    (plumb.folder / "dump").mkdir()
    wrong = np.abs(samples[0]["x"])
    wrong[0, 0] += 1
    np.save(plumb.folder / "dump/a.npy", wrong)
    np.save(plumb.folder / "dump/b.npy", -np.abs(samples[0]["x"]))
    headline = lines_of(check(plumb, case, "--traces", "dump").expect(1))[0]
    assert "a is wrong" in headline
    assert "output" not in headline


@pytest.mark.parametrize("closed", [0, 3])
def test_a_sample_that_hides_a_near_overflow_does_not_silence_its_note(plumb, closed):
    net, x, samples = faults.start()
    peak = max(np.abs(sample["x"]).max() for sample in samples)
    loud = net.op("Mul", net.op("Abs", x), float(60_000 / peak), name="loud")
    result = net.op("Where", net.input("gate", [1], bool), net.op("Sqrt", loud), x)
    gated = [{**each, "gate": np.array([index != closed])} for index, each in enumerate(samples)]
    check(plumb, Case(net, [result], gated), *FP16).expect(0, "near overflow: loud")


@pytest.mark.parametrize(("after", "is_noted"), [("Tanh", False), ("Sqrt", True)])
def test_a_near_overflow_is_noted_only_if_it_would_do_harm(plumb, after, is_noted):
    net, x, samples = faults.start()
    peak = max(np.abs(sample["x"]).max() for sample in samples)
    loud = net.op("Mul", net.op("Abs", x), float(40_000 / peak), name="loud")
    reply = check(plumb, Case(net, [net.op(after, loud)], samples), *FP16).expect(0)
    assert any("near overflow: loud" in note for note in reply.report["notes"]) == is_noted
