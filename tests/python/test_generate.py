"""Exported language models, against transformers."""

import collections
import subprocess
import sys
import threading
from pathlib import Path

import ingot
import language_zoo
import numpy as np
import pytest
import torch
import transformers
from helpers import PROGRAM, error
from ingot import _native
from ingot._export import sampling
from language_models import exported, save
from language_zoo import randomized
from test_cli import call, fail, succeed

QUESTION = "Is beautiful better than ugly in Zürich? 東京 🙂"
full = pytest.mark.full


def chat_inputs(tokenizer, messages):
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")


def user(text):
    return {"role": "user", "content": text}


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(12, 500, count).tolist()


@pytest.fixture
def llama(device):
    return exported("llama", device)


@pytest.mark.parametrize(
    "family",
    ["llama", *(pytest.param(name, marks=full) for name in ("gemma3", "qwen2", "qwen3", "gpt2"))],
)
def test_greedy_replies_are_those_of_transformers(family, device):
    subject = exported(family, device)
    generator, tokenizer = subject.generator(), subject.processor
    subject.check(generator, QUESTION, tokenizer(QUESTION, return_tensors="pt"), 64, raw=True)
    if tokenizer.chat_template is not None:
        messages = [{"role": "system", "content": "Be odd."}, user(f" {QUESTION}\n")]
        subject.check(generator, messages, chat_inputs(tokenizer, messages))
    for length in (1, 2, 513, 650):  # 513 leaves one token for a second chunk
        tokens = random_tokens(length, seed=length)
        subject.check(generator, tokens, {"input_ids": torch.tensor([tokens])}, 8)


@full
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_pretrained_models_match_token_for_token(name, device):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    reference = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    generator = ingot.Generator(ingot.export(name, device=device, precision="fp32"))
    for text in ("The history of the bicycle began", "Explain, step by step, how to make tea."):
        is_chat = tokenizer.chat_template is not None
        inputs = (
            chat_inputs(tokenizer, [user(text)])
            if is_chat
            else tokenizer(text, return_tensors="pt")
        )
        expected = reference.generate(**inputs, max_new_tokens=64, eos_token_id=None)
        expected = expected[0, inputs["input_ids"].shape[1] :].tolist()
        reply = generator.generate(text, max_new_tokens=64, ignore_end=True)
        assert reply.tokens == expected
        assert reply.text == tokenizer.decode(expected, skip_special_tokens=True)


@full
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mistral", {"sliding_window": 5}),
        ("gemma2", {"sliding_window": 5, "attn_logit_softcapping": 2.0}),
        ("phi3", {"pad_token_id": 0}),
        ("gpt_neox", {}),
        ("olmo2", {}),
        ("granite", {"embedding_multiplier": 3.0, "logits_scaling": 2.0}),
        ("mixtral", {"num_local_experts": 4}),
        ("gpt_oss", {"num_local_experts": 4, "sliding_window": 5}),
        ("gemma4_text", {"vocab_size_per_layer_input": 520, "hidden_size_per_layer_input": 8}),
    ],
)
def test_other_architectures_need_no_code(kind, settings, device):
    sizes = {"vocab_size": 520, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, **settings)
    config._attn_implementation = "eager"
    reference, tokens = randomized(config), random_tokens(20)
    model = ingot.export(
        reference, processor=language_zoo.chatml_tokenizer(), device=device, context=32
    )
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0].log_softmax(-1)
    generator = ingot.Generator(model)
    assert error(torch.tensor(generator.logits(tokens)).log_softmax(-1), expected[-1]) < 1e-4
    assert error(generator.score(tokens), expected[range(19), tokens[1:]]) < 1e-4


@full
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"precision": "bf16"}, 0.05), ({"weights": "int8"}, 0.05), ({"weights": "int4"}, 0.5)],
)
def test_narrow_weights_stay_close(options, tolerance, device):
    subject, tokens = exported("llama", device, **options), random_tokens(40)
    with torch.no_grad():
        expected = subject.reference(torch.tensor([tokens])).logits[0]
    generator = subject.generator()
    assert error(generator.logits(tokens), expected[-1]) < tolerance
    scores = expected.log_softmax(-1)[range(39), tokens[1:]]
    assert error(generator.score(tokens), scores) < tolerance
    assert (
        len(generator.generate(tokens, max_new_tokens=9, temperature=1, ignore_end=True).tokens)
        == 9
    )


def test_a_chat_reads_only_what_is_new(llama):
    generator = llama.generator()
    chat = generator.chat(system="Be odd.")
    first = chat.send(QUESTION, max_new_tokens=5)
    with pytest.raises(ingot.BadInputError, match="too long"):
        chat.send("word " * 900)
    second = chat.send("And then?", max_new_tokens=16, ignore_end=True)
    assert (first.reused_tokens, len(chat.messages)) == (0, 5)
    assert second.reused_tokens >= first.prompt_tokens
    asked = chat.messages[:-1]
    fresh = llama.check(llama.generator(), asked, chat_inputs(llama.processor, asked), 16)
    assert second.tokens == fresh.tokens


def test_earlier_reasoning_is_dropped_as_the_template_drops_it(llama):
    for reply in ("<think>a</think>\n\n b", "a</think>b</think>\n", "<think>a"):
        messages = [user("c</think>"), {"role": "assistant", "content": reply}, user("d")]
        expected = chat_inputs(llama.processor, messages)["input_ids"][0].tolist()
        assert llama.generator().tokenize(messages) == expected


def test_the_cache_follows_a_prompt_that_changes(llama):
    generator, tokens = llama.generator(), random_tokens(30)
    reply = generator.generate(tokens, max_new_tokens=6, ignore_end=True)
    cases = [(tokens + reply.tokens, 35), (tokens, 29), ([*tokens[:9], 3, 4], 9), ([7], 0)]
    for prompt, reused in cases:
        inputs = {"input_ids": torch.tensor([prompt])}
        assert llama.check(generator, prompt, inputs, 4).reused_tokens == reused
    generator.reset()
    assert generator.generate([7, 8], max_new_tokens=1).reused_tokens == 0


def test_a_reply_streams_in_whole_characters_and_stops_at_a_string(llama):
    generator = llama.generator()
    options = {"max_new_tokens": 200, "temperature": 2.0, "seed": 1, "ignore_end": True}
    reply = generator.stream(QUESTION, **options)
    text = "".join(reply)
    assert text == reply.text == llama.processor.decode(reply.tokens, skip_special_tokens=True)
    assert reply.finish == "length"

    ending = text[100:109]
    stopped = generator.generate(QUESTION, stop=["never said", ending], **options)
    assert (stopped.text, stopped.finish) == (text[: text.index(ending)], "stop")
    assert generator.generate(QUESTION, stop=text[-3:] + "more", **options).text == text


def test_a_reply_ends_at_the_end_token_or_the_context(llama):
    generator, end = llama.generator(), llama.reference.generation_config.eos_token_id
    replies = (generator.generate([5], temperature=50.0, seed=seed) for seed in range(20))
    ended = next(reply for reply in replies if reply.finish == "end")
    assert ended.tokens.index(end) == len(ended.tokens) - 1

    reply = generator.generate(random_tokens(697), ignore_end=True)
    assert (len(reply.tokens), reply.finish) == (3, "context")
    assert generator.generate([5], max_new_tokens=0).tokens == []
    with pytest.raises(ingot.BadInputError, match=r"700 tokens.*--context"):
        generator.generate(random_tokens(700))


def test_cancelling(llama):
    generator = llama.generator()
    expected = generator.generate([5, 6], max_new_tokens=20, ignore_end=True)
    reply = generator.stream([5, 6], ignore_end=True)
    next(iter(reply))
    canceller = threading.Thread(target=generator.cancel)
    canceller.start()
    canceller.join()
    assert reply.wait().finish == "cancelled" and len(reply.tokens) < 20

    abandoned = generator.stream(random_tokens(600))
    generator.cancel()
    assert (abandoned.wait().tokens, abandoned.finish) == ([], "cancelled")
    replaced = generator.stream([9])
    assert generator.generate([5, 6], max_new_tokens=20, ignore_end=True).tokens == expected.tokens
    assert (list(replaced), replaced.finish) == ([], "cancelled")


def probabilities(logits, tokens, temperature, top_k, top_p, repetition_penalty):
    steps = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(repetition_penalty),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or len(logits)),
            transformers.TopPLogitsWarper(top_p),
        ]
    )
    return steps(torch.tensor([tokens]), torch.as_tensor(logits)[None].clone())[0].softmax(0)


SETTINGS = [(0.7, 0, 1.0, 1.0), (1.5, 6, 1.0, 1.0), (0.5, 0, 0.3, 1.0), (0.8, 20, 0.6, 1.8)]


@pytest.mark.parametrize("settings", SETTINGS)
def test_draws_follow_the_distribution_of_transformers(llama, settings):
    generator, tokens, draws = llama.generator(), random_tokens(200), 600
    options = dict(
        zip(("temperature", "top_k", "top_p", "repetition_penalty"), settings, strict=True)
    )
    expected = probabilities(generator.logits(tokens), tokens, **options)
    counts = collections.Counter(
        generator.generate(tokens, max_new_tokens=1, seed=seed, **options).tokens[0]
        for seed in range(draws)
    )
    seen = torch.tensor([counts[token] / draws for token in range(len(expected))])
    assert not seen[expected == 0].any()
    assert (seen.cumsum(0) - expected.cumsum(0)).abs().max() < 2 / draws**0.5

    first, again, other = (
        generator.generate(tokens, max_new_tokens=30, seed=seed, ignore_end=True, **options).tokens
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_graphs_sampler_inverts_the_same_distribution(llama, settings, device):
    """A GPU uses this method, and a CPU can check it."""
    temperature, top_k, top_p, penalty = settings
    session, tokens = llama.model.session(), random_tokens(200)
    history = torch.tensor(tokens + [0] * 501, device=device)
    rows = torch.arange(200, device=device)
    logits = session.run("prefill", history, rows, rows[-1:])
    ends = probabilities(logits.cpu(), tokens, *settings).double().cumsum(0)
    controls = [temperature, top_k or torch.inf, top_p if top_p < 1 else torch.inf, penalty]
    for noise in (0, 0.11, 0.37, 0.5, 0.83, 0.999):
        noises = torch.full((701,), float(noise), device=device)
        session.run("sample", history, logits, torch.tensor(controls, device=device), noises)
        assert history[200] == (ends <= noise).sum()


def test_a_threshold_keeps_ties_and_never_a_token_of_no_weight():
    logits = torch.tensor([-torch.inf, 3.0, 1.0, 3.0, -torch.inf])
    one = torch.tensor(1.0)
    noises = torch.tensor([[0.0], [0.6], [1.0]])
    assert [int(sampling.draw(logits, one, one, one, noise)) for noise in noises] == [1, 3, 3]


def test_a_penalty_alone_is_greedy(llama):
    tokens = random_tokens(100)
    options = {"max_new_tokens": 40, "repetition_penalty": 1.5}
    expected = llama.reference.generate(torch.tensor([tokens]), eos_token_id=None, **options)
    reply = llama.generator().generate(tokens, ignore_end=True, **options)
    assert reply.tokens == expected[0, 100:].tolist()


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("a", {"temperature": -1}, "temperature must be 0 or more"),
        ("a", {"top_p": float("nan")}, "top_p must be"),
        ("a", {"top_k": "all"}, "top_k cannot be"),
        ("a", {"stop": [""]}, "stop string"),
        ("a", {"images": b"\x89PNG"}, "takes only text, not images"),
        ("a", {"audio": "talk.wav"}, "takes only text, not audio"),
        ("\ud800", {}, "not Unicode"),
        ([], {}, "either messages or tokens"),
        ([520], {}, "not among the model's 520"),
        ([{"role": "tool", "content": "a"}], {}, "a role is"),
        ([user("a"), {"role": "assistant", "content": "b"}], {}, "ends with"),
        ([user("a"), user("b")], {"raw": True}, "one text"),
    ],
)
def test_bad_input_is_named(llama, prompt, options, message):
    generator = llama.generator()
    with pytest.raises(ingot.Error, match=message):
        generator.generate(prompt, **options)
    assert len(generator.generate("a", max_new_tokens=1).tokens) == 1


def test_logits_that_are_not_finite_are_an_error_and_leave_no_trace(device):
    """Soft-capped attention multiplies the whole cache, so a NaN left in it would show."""
    sizes = {"vocab_size": 520, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    reference = randomized(transformers.Gemma2Config(**sizes, **heads, tie_word_embeddings=False))
    tokenizer = language_zoo.chatml_tokenizer()
    poison = tokenizer.convert_tokens_to_ids("~")
    reference.get_input_embeddings().weight.data[poison] = torch.inf
    model = ingot.export(reference, processor=tokenizer, device=device, context=128)
    generator = ingot.Generator(model)
    expected = generator.logits([5, 6])
    for temperature in (0, 0.8):
        with pytest.raises(ingot.Error, match="scores are not finite"):
            generator.generate([5, 6, 7, poison], temperature=temperature)
        assert np.array_equal(generator.logits([5, 6]), expected)
    for read in (generator.logits, generator.score):
        with pytest.raises(ingot.Error, match="scores are not finite"):
            read([5, 6, poison, 7])
        assert np.array_equal(generator.logits([5, 6]), expected)
    alone = generator.logits([5])
    for refused in ([5, poison], [poison]):  # what they leave lies under the next one's padding
        with pytest.raises(ingot.Error, match="scores are not finite"):
            generator.logits(refused)
        assert np.array_equal(generator.logits([5]), alone)
    chat = generator.chat()
    with pytest.raises(ingot.Error, match="scores are not finite"):
        chat.send("~")
    assert chat.messages == []

    # A GPU samples, and takes further steps, before the runner sees the refusal.
    session, rows = model.session(), torch.arange(2, device=device)
    history = torch.tensor([5, poison] + [0] * 127, device=device)
    controls = torch.tensor([0.8, 5, 0.9, 1.2], device=device)
    logits = session.run("prefill", history, rows, rows[-1:])
    for _ in range(2):
        session.run("sample", history, logits, controls, torch.zeros(129, device=device))
        logits = session.run("decode", history)
    assert history[2:5].tolist() == [-1, -1, -1]


def test_what_cannot_be_exported_is_refused_by_name(tmp_path):
    tokenizer = language_zoo.chatml_tokenizer()
    with pytest.raises(ingot.InvalidArgumentError, match="at most 4096"):
        ingot.export(save("llama"), context=5000)
    with pytest.raises(ingot.Error, match="cannot load"):
        ingot.export(tmp_path)
    sizes = {"vocab_size": 520, "hidden_size": 32, "num_hidden_layers": 1}
    mamba = randomized(transformers.MambaConfig(**sizes))
    with pytest.raises(ingot.UnsupportedError, match=r"no causal attention|no cache for layers"):
        ingot.export(mamba, processor=tokenizer)
    mpt = randomized(transformers.MptConfig(**sizes))
    with pytest.raises(ingot.UnsupportedError, match="attention interface"):
        ingot.export(mpt, processor=tokenizer)
    tokenizer.chat_template = "{{ messages[0].content | upper }}"
    with pytest.raises(ingot.UnsupportedError, match=r"rewrites a 'user'.*--no-chat-template"):
        ingot.export(save("llama"), processor=tokenizer)
    with pytest.raises(ingot.InvalidArgumentError, match="not for 'generate'"):
        ingot.Generator(ingot.compile(torch.nn.ReLU(), (torch.ones(1),)))


def test_the_program(llama):
    generator = llama.generator()
    options = {"max_new_tokens": 12, "temperature": 0.9, "top_k": 9, "top_p": 0.9, "seed": 3}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = generator.generate(QUESTION, raw=True, **options).text

    def run(*words, given=b""):
        command = [PROGRAM, "generate", llama.path, *flags, *words]
        finished = subprocess.run(
            command, input=given, capture_output=True, check=True, timeout=120
        )
        return finished.stdout.decode(), finished.stderr.decode()

    text, rates = run("--raw", "--prompt", QUESTION)
    assert text == expected + "\n" and "prefill: " in rates and "decode: 11 tokens" in rates
    assert run("--raw", given=QUESTION.encode())[0] == text
    from_windows = run("--raw", given=b"\xef\xbb\xbfa\r\nb\r\n")
    assert from_windows[0] == generator.generate("a\nb\n", raw=True, **options).text + "\n"

    chat = generator.chat("Be odd.")
    text, rates = run("--chat", "--system", "Be odd.", given=b"Hello\r\n\nAnd then?")
    assert text == "".join(
        chat.send(line, **options).text + "\n" for line in ("Hello", "And then?")
    )
    assert "cached" in rates

    assert "too long" in fail("generate", llama.path, "--prompt", "word " * 900)
    assert "only text" in fail("generate", llama.path, "--prompt", "a", "--image", llama.path)
    assert "takes a number" in call("generate", llama.path, "--temperature", "warm").stderr


def test_the_c_example(llama, tmp_path):
    root, library = Path(__file__).parents[2], Path(_native.library().path)
    flags = ["-std=c99", "-Werror", "-Wall", f"-I{root}/include", f"-Wl,-rpath,{library.parent}"]
    source, program = root / "examples/c/generate.c", tmp_path / "generate"
    subprocess.run(["cc", *flags, source, library, "-o", program], check=True)
    printed = subprocess.check_output([program, llama.path, QUESTION], timeout=120)
    assert printed.decode() == llama.generator().generate(QUESTION, max_new_tokens=100).text + "\n"


def test_generating_needs_no_pytorch(llama):
    script = (
        "import sys, ingot; reply = ingot.Generator(sys.argv[1]).generate('a', max_new_tokens=3);"
        "assert len(reply.tokens) == 3 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, llama.path], check=True, timeout=120)


@full
def test_the_program_exports(tmp_path):
    succeed(
        "export", save("qwen3"), "-o", tmp_path / "m.ingot", "--context=50", "--no-chat-template"
    )
    generator = ingot.Generator(tmp_path / "m.ingot")
    assert (generator.context, generator.has_chat_template) == (50, False)
