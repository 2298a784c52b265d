import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diffusion.errors import DiffusionError
from diffusion.text.chunks import Token, split_into_chunks
from diffusion.text.prompt import embedding_names, parse
from diffusion.text.tokenizer import tokenize


@pytest.mark.parametrize(
    ("prompt", "runs"),
    [
        ("", []),
        ("a (red) house", [("a ", 1), ("red", 1.1), (" house", 1)]),
        ("((red))", [("red", 1.21)]),
        ("(a (b:0.5) c:2)", [("a ", 2), ("b", 0.5), (" c", 2)]),
        ("(a (b):-2)", [("a ", -2), ("b", -2.2)]),
        (r"Monet \(painter\)", [("Monet (painter)", 1)]),
        (r"(a \):1.5)", [("a )", 1.5)]),
        ("(time: noon)", [("time: noon", 1.1)]),
        ("(a:inf)", [("a:inf", 1.1)]),
        ("an (open bracket", [("an ", 1), ("(open bracket", 1)]),
        ("smile :) (wide)", [("smile :) (wide)", 1)]),
        ("[a] BREAK <lora:x:1>", [("[a] BREAK <lora:x:1>", 1)]),
    ],
)
def test_weights(prompt, runs):
    assert [(run.text, round(run.weight, 6)) for run in parse(prompt)] == runs


def test_embeddings():
    prompt = "embedding:a, x (embedding:styles/b.pt:0.5)\r\nembedding:a\r\n myembedding:c"
    assert embedding_names(prompt) == ["a", "styles/b.pt"]
    assert parse(prompt)[:3] == [("a", 1, True), (", x ", 1, False), ("styles/b.pt", 0.5, True)]


@pytest.mark.parametrize("prompt", ["a" * 100_001, "(" * 5000 + "a" + ")" * 5000], ids=len)
def test_limits(prompt):
    with pytest.raises(DiffusionError, match="The prompt"):
        parse(prompt)


def test_the_limit_on_tokens():
    with pytest.raises(DiffusionError, match="9,600 tokens"):
        split_into_chunks([[Token(1)] * 9601])


@settings(derandomize=True, deadline=None)
@given(st.text("ab ()\\:"))
def test_no_letter_is_lost(prompt):
    kept = "".join(run.text for run in parse(prompt))
    assert list(filter(str.isalpha, kept)) == list(filter(str.isalpha, prompt))


@pytest.mark.parametrize(
    ("runs", "chunks"),
    [([], [0]), ([75], [75]), ([76], [75, 1]), ([70, 7], [70, 7]), ([70, 8], [75, 3])],
)
def test_only_long_runs_are_split(runs, chunks):
    assert list(map(len, split_into_chunks([Token(1)] * length for length in runs))) == chunks


def test_the_published_ids():
    assert tokenize("a photo of a cat") == [320, 1125, 539, 320, 2368]
    assert tokenize("A  PHOTO\r\nof a\tcat\ud800") == tokenize("a photo of a cat")
