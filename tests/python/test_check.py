"""`plumb check`: the verdict, the findings and the table of layers."""

import shlex

import faults
import numpy as np
import onnx
import pytest
from models import ModelBuilder, run_onnxruntime, sqnr_db
from strict import run_strictly


def check(plumb, case, *flags, precision="fp16"):
    model, data = case.save(plumb.folder)
    return plumb("check", model, "--input", data, "--precision", precision, *flags)


def converted(plumb, model, *flags):
    path = plumb.fresh_path("converted", ".onnx")
    plumb("convert", model, "--precision", "fp16", "-o", path, *flags).expect(0)
    return path


@pytest.mark.parametrize("make", faults.HEALTHY)
def test_a_healthy_model_passes_without_findings(plumb, make):
    report = check(plumb, make()).expect(0, "PASS").report
    assert (report["verdict"], report["findings"], report["samples"]) == ("pass", [], 4)


@pytest.mark.parametrize("make", faults.FAULTY)
def test_each_root_cause_is_named_once(plumb, make):
    case = make()
    reply = check(plumb, case).expect(1, "FAIL", "Confirmed", "Next: plumb fix")
    assert reply.report["verdict"] == "fail"
    assert sorted(reply.causes) == sorted(case.causes)


def test_a_model_that_magnifies_every_error_is_not_blamed_on_its_smallest_weights(plumb):
    net = ModelBuilder()
    weights = np.float32([[1.03e-6], [0.3]])
    product = net.op("MatMul", net.input("x", [1, 2]), weights, name="product")
    difference = net.op("Sub", product, net.input("near", [1, 1]), name="difference")
    y = net.op("Mul", difference, 1000.0)
    x = np.float32([[1024, 1]])
    case = faults.Case(net, [y], [{"x": x, "near": x @ weights - np.float32(1e-4)}])
    assert check(plumb, case).expect(1).causes == [("precision-loss", "difference")]


def test_the_figure_is_that_of_an_outside_evaluator(plumb):
    case = faults.cancellation()
    report = check(plumb, case).report
    model = plumb.folder / "model.onnx"
    half, (name,) = converted(plumb, model), case.outputs
    worst = min(
        sqnr_db(run_onnxruntime(model, sample)[name], run_strictly(half, sample)[name])
        for sample in case.samples
    )
    assert report["sqnr_db"] == pytest.approx(worst, abs=0.3)


def test_a_finding_names_the_sample_that_triggers_it(plumb):
    findings = check(plumb, faults.faults_in_different_samples()).report["findings"]
    samples = {finding["node"]: finding["sample"][-6:] for finding in findings}
    assert samples == {"a/square": "01.npz", "b/square": "03.npz"}


def test_a_finding_quotes_the_measured_value_and_the_way_to_the_output(plumb):
    case = faults.huge_input()
    (finding,) = check(plumb, case).report["findings"]
    values = np.load(finding["sample"])["x"].ravel()
    assert f"{round(values[np.abs(values).argmax()]):,}" in finding["message"]
    assert "NaN at MatMul_1" in finding["message"]


def test_a_stream_is_one_finding_with_short_names(plumb):
    (finding,) = check(plumb, faults.large_stream()).report["findings"]
    assert "happens at .../block.1/square, .../block.2/square and" in finding["message"]
    assert "/model/encoder" not in finding["message"]
    assert "/model/encoder/block.3/square" in finding["nodes"]


def test_an_operator_without_a_narrow_form_does_not_split_a_fault(plumb):
    net, x, samples = faults.start(opset=13)
    grown = net.op("Exp", faults.dense(net, x, 6), name="exp")
    output = net.op("Log", net.op("CumSum", grown, np.array(2)))
    assert check(plumb, faults.Case(net, [output], samples)).causes == [("overflow", "exp")]


def test_a_fill_value_is_quoted_as_an_attribute(plumb):
    (finding,) = check(plumb, faults.mask_as_a_fill_value()).report["findings"]
    assert finding["message"].startswith("Its attribute 'value' is -1e+09")


def test_the_next_command_works_as_printed(plumb):
    case = faults.square_overflow()
    model, data = case.save(plumb.folder)
    awkward = model.rename(plumb.folder / "it's a $model.onnx")
    reply = plumb("check", awkward, "--input", data, "--precision", "fp16").expect(1)
    plumb(*shlex.split(reply.report["findings"][0]["command"])[1:]).expect(0, "FIXED")


def test_parts_of_a_concat_are_judged_apart(plumb):
    outputs = check(plumb, faults.scores_hidden_by_boxes()).expect(1).report["outputs"]
    by_part = {output["part"]: output["sqnr_db"] for output in outputs}
    assert by_part[None] > 50
    assert by_part["scores"] < 20


def test_near_ties_in_a_selection_are_no_failure(plumb):
    net, x, samples = faults.start()
    nearly_equal = net.op("Add", net.op("Mul", x, 1e-3), 1.0)
    top = net.op("TopK", nearly_equal, np.array([3]), outputs=2)[1]
    picked = net.op("GatherElements", x, top, axis=-1)
    reply = check(plumb, faults.Case(net, [top, picked], samples)).expect(0, "unchecked")
    outputs = {output["tensor"]: output for output in reply.report["outputs"]}
    assert outputs[top]["agreement"] < 0.9
    assert outputs[picked]["judged_samples"] == 0
    assert outputs[nearly_equal]["sqnr_db"] > 60


def test_a_mask_does_not_hide_errors_before_a_selection(plumb):
    case = faults.cancellation()
    net, banned = case.net, np.where(np.arange(faults.WIDTH) < 3, -1e9, 0).astype(np.float32)
    case.outputs = [net.op("ArgMax", net.op("Add", case.outputs[0], banned), axis=-1)]
    assert check(plumb, case).causes == [("precision-loss", "shift")]


def test_scores_that_all_overflow_downwards_are_no_mask(plumb):
    net, x, samples = faults.start()
    scores = net.op("Mul", net.op("Add", net.op("Abs", x), 2.0), -5e4, name="scores")
    reply = check(plumb, faults.Case(net, [net.op("ArgMax", scores, axis=-1)], samples))
    assert reply.causes == [("overflow", "scores")]


def test_layers_tell_their_own_error_from_inherited_error(plumb):
    case = faults.cancellation()
    layers = {row["node"]: row for row in check(plumb, case, "--layers").report["layers"]}
    assert len(layers) == len(case.net.nodes)
    assert layers["shift"]["max"] == pytest.approx(3003, abs=2)
    assert layers["Sub_4"]["sqnr_db"] < 10
    # The difference of two nearby halves is exact.
    assert layers["Sub_4"]["local_sqnr_db"] == 200
    assert 60 < layers["MatMul_5"]["local_sqnr_db"] < 80


def test_a_layer_that_is_not_finite_has_no_ratio(plumb):
    layers = check(plumb, faults.square_overflow(), "--layers").report["layers"]
    (square,) = (row for row in layers if row["node"] == "norm/square")
    assert (square["sqnr_db"], square["finite"]) == (None, False)
    assert square["max"] > 65504


def test_layer_precision_is_obeyed_or_refused(plumb):
    model, data = faults.saturated_exponential().save(plumb.folder)
    command = ["check", model, "--input", data, "--precision", "fp16"]
    rules = [f"--layer-precision={glob}=fp32" for glob in ("exp", "Add_?", "Log*")]
    plumb(*command, *rules).expect(0)
    plumb(*command, *rules, "--layer-precision", "exp=FP16").expect(1)
    plumb(*command, "--layer-precision", "nothing*=fp32").expect(2, "matches no node")
    plumb(*command, "--layer-precision", "exp").expect(2, "needs GLOB=P")


def test_a_model_that_is_already_half_is_diagnosed(plumb):
    model, data = faults.square_overflow().save(plumb.folder)
    reply = plumb("check", converted(plumb, model), "--input", data)
    assert reply.expect(1, "weights is unchecked").causes == [("overflow", "norm/square")]


def test_a_constant_lost_in_conversion_is_found_through_the_reference(plumb):
    model, data = faults.flushed_epsilon().save(plumb.folder)
    half = converted(plumb, model)
    alone = plumb("check", half, "--input", data).expect(1, "--reference")
    assert alone.report["findings"][0]["cause"] == "unexplained"
    reply = plumb("check", half, "--input", data, "--reference", model).expect(1)
    assert reply.causes == [("underflow", "floor")]


def test_a_constant_that_is_infinite_in_the_file_is_found(plumb):
    model, data = faults.shared_mask_constant().save(plumb.folder)
    reply = plumb("check", converted(plumb, model), "--input", data).expect(1)
    assert reply.causes == [("constant-range", "mask0")]


def test_an_output_typed_too_narrowly_is_blamed(plumb):
    net = ModelBuilder()
    x = net.input("x", [4], np.float16)
    case = faults.Case(net, [net.op("Mul", x, x)], [{"x": np.full(4, 300, np.float16)}])
    reply = check(plumb, case).expect(1, "float32 outputs")
    assert reply.causes == [("overflow", "Mul_0")]


def test_a_model_that_gives_only_nan_in_float32_does_not_pass(plumb):
    net, x, samples = faults.start()
    root = net.op("Sqrt", net.op("Sub", net.op("Tanh", x), 2.0), name="root")
    reply = check(plumb, faults.Case(net, [faults.dense(net, root)], samples)).expect(1)
    assert reply.causes == [("unexplained", "root")]


def test_a_reference_with_other_weights_is_another_model(plumb):
    model, data = faults.healthy_block().save(plumb.folder)
    other = onnx.load(model)
    other.graph.initializer[-1].raw_data = np.ones(faults.WIDTH, np.float32).tobytes()
    onnx.save(other, plumb.folder / "other.onnx")
    reply = plumb("check", model, "--input", data, "--reference", "other.onnx").expect(1)
    assert [cause for cause, _ in reply.causes] == ["model-difference"]


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_renamed_binding_is_paired_with_the_one_that_is_left(plumb, side):
    def save(path, renamed, step):
        net = ModelBuilder()
        inputs = [renamed if side == "inputs" else "a", "b"]
        for name in inputs[::step]:
            net.input(name, [4])
        first = net.op("Sub", *inputs, name=renamed if side == "outputs" else "difference")
        outputs = [first, net.op("Add", *inputs, name="sum")]
        net.save(plumb.folder / path, *outputs[::step])

    save("model.onnx", "new", 1)
    save("reference.onnx", "old", -1)
    first_input = "new" if side == "inputs" else "a"
    np.savez(plumb.folder / "x.npz", **{first_input: np.ones(4, "f4")}, b=np.arange(4, dtype="f4"))
    plumb("check", "model.onnx", "--input", "x.npz", "--reference", "reference.onnx").expect(0)


def test_bfloat16_has_range_but_little_precision(plumb):
    check(plumb, faults.square_overflow(), precision="bf16").expect(0)


def test_bfloat16_faults_are_named(plumb):
    reply = check(plumb, faults.cancellation(), precision="bf16").expect(1, "steps of 16")
    assert reply.causes == [("precision-loss", "shift")]


def test_summing_in_half_is_rehearsed(plumb):
    net = ModelBuilder()
    total = net.op("MatMul", net.input("x", [1, 8192]), np.ones((8192, 2), np.float32), name="sum")
    case = faults.Case(net, [net.op("Sqrt", total)], [{"x": np.ones((1, 8192), np.float32)}])
    model, data = case.save(plumb.folder)
    flags = ["--precision", "fp16", "--accumulate", "fp16"]
    # At 2,048, adding one changes nothing.
    assert plumb.run(model, case.samples[0], *flags, "--output", "sum")["sum"].max() == 2048
    plumb("check", model, "--input", data, *flags[:2]).expect(0)
    reply = plumb("check", model, "--input", data, *flags).expect(1, "running sum")
    assert reply.causes == [("precision-loss", "sum")]


def test_error_spread_over_many_layers_is_one_finding(plumb):
    net, x, samples = faults.start()
    for _ in range(12):
        x = net.op("Add", x, faults.dense(net, net.op("Tanh", x), 0.5))
    reply = check(plumb, faults.Case(net, [x], samples), "--min-sqnr", 67).expect(1)
    assert [finding["cause"] for finding in reply.report["findings"]] == ["precision-loss"]


def test_notes_warn_of_near_overflow_and_scarce_data(plumb):
    net, x, _ = faults.start()
    square = net.op("Mul", x, x, name="square")
    samples = [{"x": np.full((1, faults.TOKENS, faults.WIDTH), 150, np.float32)}]
    reply = check(plumb, faults.Case(net, [net.op("Sqrt", square)], samples))
    reply.expect(0, "square reaches 22,496, a factor of 2.9", "only 1 sample")


@pytest.mark.parametrize("make", [faults.healthy_block, faults.overflow_in_a_branch])
def test_the_number_of_threads_changes_no_figure(plumb, make):
    model, data = make().save(plumb.folder)
    words = ("check", model, "--input", data, "--precision", "fp16", "--layers", "--threads")
    first, *others = (plumb(*words, threads).report for threads in (1, 2, 3))
    assert first["layers"]
    for key in ("verdict", "outputs", "layers", "findings", "notes"):
        assert all(report[key] == first[key] for report in others)
