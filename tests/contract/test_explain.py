import pytest

from servocell.contract import explain
from servocell.contract.codes import Cause, Fault, Gate, HomeAbort, JogReason, Limit


@pytest.mark.parametrize(
    ("codes", "sentence"),
    [
        (Gate, explain.gate),
        (Cause, explain.cause),
        (Fault, explain.fault),
        (explain.Symptom, explain.fault),
        (JogReason, explain.jog),
        (HomeAbort, explain.home_abort),
        (Limit, lambda rule, axis: explain.limit(rule, axis, "m", 4, 2, 1)),
    ],
)
def test_every_code_has_a_sentence_of_its_own_that_names_the_axis(codes, sentence):
    sentences = {sentence(code, "J3") for code in codes}
    assert len(sentences) == len(codes)
    assert all(text.startswith("J3: ") for text in sentences)


def test_a_limit_gives_the_value_the_bound_and_the_point():
    assert explain.limit(Limit.VELOCITY, "J3", "rad", 412, 2.1, 1.5) == (
        "J3: velocity 2.1 rad/s exceeds 1.5 at point 412"
    )


def test_a_value_just_past_its_bound_does_not_look_equal_to_it():
    assert "-1.5000001 rad/s exceeds 1.5" in explain.limit(
        Limit.VELOCITY, "J3", "rad", 1, -1.5000001, 1.5
    )
