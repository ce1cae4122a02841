"""The native tokenizer and the reduced chat templates, against Hugging Face's."""

import functools
import json

import ingot
import language_zoo
import pytest
import tokenizers
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from ingot._export import chat
from ingot._export.tokenizer import tokenizer_asset
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers

ADDED = [
    AddedToken("<l>", lstrip=True, special=True),
    AddedToken("<r>", rstrip=True),
    AddedToken("<r>>", normalized=False),
    AddedToken("ugly", single_word=True),
    AddedToken("É b", normalized=True),
]
PIECES = [
    *(token.content for token in ADDED),
    *("<s>", "<|im_start|>", "<|endoftext|>", "<start_of_turn>", "[INST]", "<0x41>", "▁"),
    *(" ", "  ", "\n", "\r\n", "\t", "\xa0", "\u180e", "\u3000", "\x85", "\x1c", "\0"),
    *(
        "'s",
        "'LL",
        "'\u017f",
        "1234",
        "²",
        "e\u0301",
        "İ",
        "ǅ",
        "ﬁ",
        "한",
        "\u1112\u1161",
        "👩‍👩‍👧",
    ),
    *" ".join(language_zoo.CORPUS).split()[::9],
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join)


def assembled(tables, normalizer=None, pre_tokenizer=None, decoder=None, **options):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**tables, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoder
    tokenizer.add_tokens(ADDED)
    return tokenizer


def older_llama():
    marked = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    decoder = language_zoo.llama_tokenizer().backend_tokenizer.decoder
    tables = language_zoo.sentencepiece_tables(["<unk>"])
    return assembled(tables, marked, None, decoder, byte_fallback=True, unk_token="<unk>")


def with_unknowns():
    steps = [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Lowercase(), normalizers.Strip()]
    parts = (normalizers.Sequence(steps), pre_tokenizers.Metaspace(), decoders.Metaspace())
    tables = language_zoo.sentencepiece_tables(["<unk>"])
    return assembled(tables, *parts, unk_token="<unk>", fuse_unk=True)


def splitting(behavior, invert):
    steps = [
        pre_tokenizers.Split(Regex(r"[eis\s]"), behavior, invert),
        pre_tokenizers.Digits(individual_digits=invert),
        pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False),
    ]
    parts = (None, pre_tokenizers.Sequence(steps), decoders.ByteLevel())
    return assembled(language_zoo.byte_level_tables([]), *parts, ignore_merges=invert)


BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")
KINDS = {
    "gpt2": lambda: transformers.AutoTokenizer.from_pretrained("openai-community/gpt2"),
    "qwen": language_zoo.chatml_tokenizer,
    "llama": language_zoo.llama_tokenizer,
    "gemma": language_zoo.gemma_tokenizer,
    "tekken": language_zoo.tekken_tokenizer,
    "older llama": older_llama,
    "unknowns": with_unknowns,
    **{
        f"{behavior} {invert}": functools.partial(splitting, behavior, invert)
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_text_are_those_of_hugging_face(kind, full):
    theirs = KINDS[kind]()
    if hasattr(theirs, "backend_tokenizer"):
        ours, theirs = ingot.Tokenizer(tokenizer_asset(theirs)), theirs.backend_tokenizer
    else:
        ours = ingot.Tokenizer(theirs.to_str())

    @settings(max_examples=2000 if full else 40, derandomize=True, deadline=None, database=None)
    @given(TEXTS, st.booleans())
    def check(text, special):
        tokens = theirs.encode(text, add_special_tokens=special).ids
        assert ours.encode(text, special) == tokens
        assert ours.decode(tokens, special) == theirs.decode(tokens, special)

    check()


def test_a_long_word_takes_no_quadratic_time():
    theirs, text = language_zoo.llama_tokenizer(), "better " * 30_000
    assert ingot.Tokenizer(tokenizer_asset(theirs)).encode(text) == theirs.encode(text)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("model", {"type": "WordPiece"}, "model 'WordPiece'"),
        ("model", {"dropout": 0.1}, "option 'dropout'"),
        ("normalizer", {"type": "Precompiled"}, "normalizer 'Precompiled'"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "pre-tokenizer 'UnicodeScripts'"),
        ("post_processor", {"type": "BertProcessing"}, "post-processor 'BertProcessing'"),
        ("decoder", {"type": "CTC"}, "decoder 'CTC'"),
        ("model", {"merges": [["a", "nothing"]]}, "merges 'nothing'"),
        ("model", {"vocab": {"a": 2**40}}, "'a' should be from 0"),
    ],
)
def test_what_it_lacks_is_named(part, change, message):
    described = json.loads(tokenizer_asset(language_zoo.chatml_tokenizer()))
    described[part] = (described[part] or {}) | change
    with pytest.raises(ingot.Error, match=message):
        ingot.Tokenizer(json.dumps(described)).encode("a")


def reduced(template):
    tokenizer = language_zoo.gemma_tokenizer()
    tokenizer.chat_template = template
    return chat.reduce(chat.jinja_renderer(tokenizer))


def test_a_template_allows_the_turns_that_it_takes():
    gemma, chatml = reduced(language_zoo.GEMMA), reduced(language_zoo.CHATML)
    assert gemma["joints"]["system user"] == "\n\n" and "user user" not in gemma["joints"]
    assert gemma["trimmed"] == ["assistant", "system", "user"] and not chatml["trimmed"]
    assert "Be brief." in chatml["joints"]["start user"] and "user user" in chatml["joints"]


def test_a_template_that_numbers_its_turns_keeps_only_the_first():
    with pytest.warns(ingot.IngotWarning) as caught:
        joints = reduced("{% for m in messages %}{{ loop.index }}: {{ m.content }}{% endfor %}")
    assert "refuse earlier turns" in str(caught[0].message)
    assert "user assistant" not in joints["joints"]
