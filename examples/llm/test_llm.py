"""The example against transformers: SmolLM2, and small random models of each family and format."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
# They end in different pages, and the first crosses into a new one while it is answered.
PROMPTS = ["Hi", "Die Größe überrascht – 東京も。 " * 3, "Why is the sky blue? " * 9]
GROUP = 32
NF4 = [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0]
NF4 += [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def run(*arguments, typed=""):
    command = ["cargo", "run", "--quiet", "--locked", "--release", "--package", "llm", "--", *map(str, arguments)]
    return subprocess.run(command, input=typed, capture_output=True, text=True, cwd=Path(__file__).parent)


def replies(*arguments, typed=""):
    outcome = run("--json", *arguments, typed=typed)
    assert outcome.returncode == 0, outcome.stderr
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def error_of(reply, model, tokenizer, turns):
    """The largest error in the logits of a reply, once its prompt and its text are seen to be transformers'."""
    messages = [{"role": ["user", "assistant"][at % 2], "content": turn} for at, turn in enumerate(turns)]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    tokens, logits = reply["tokens"], torch.tensor(reply["logits"])
    assert tokens[: -len(logits)] == prompt
    assert tokenizer.decode(tokens[len(prompt) :], skip_special_tokens=True).rstrip("�") == reply["text"].rstrip("�")
    with torch.no_grad():
        expected = model(torch.tensor([tokens[:-1]]), logits_to_keep=len(logits)).logits[0]
    return (logits - expected).abs().max().item()


def largest_error(name, model, *options, prompts=PROMPTS):
    found, tokenizer = replies("--model", name, "--reply", 5, *options, *prompts), AutoTokenizer.from_pretrained(name)
    return max(error_of(reply, model, tokenizer, [prompt]) for reply, prompt in zip(found, prompts, strict=True))


@pytest.fixture(scope="module")
def smollm():
    return AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)


def test_smollm2_has_the_logits_of_transformers(smollm):
    long = " ".join(f"Item {number} costs {number * 37 % 101} coins." for number in range(120))
    assert len(AutoTokenizer.from_pretrained(SMOLLM).encode(long)) > 1000
    error = largest_error(SMOLLM, smollm, "--dtype", "f32", prompts=[*PROMPTS, long])
    print(f"the largest error is {error:.1e}")
    assert error < 1e-3


def test_a_chat_keeps_its_turns(smollm):
    turns = ["My name is Ada.", "What is my name?"]
    first, second = replies("--dtype", "f32", "--reply", 8, typed="\n".join(turns))
    turns.insert(1, first["text"])
    assert error_of(second, smollm, AutoTokenizer.from_pretrained(SMOLLM), turns) < 1e-3


def test_replies_of_a_batch_end_apart_and_are_as_when_alone():
    prompts = ["What is the capital of France?", "Describe the sea.", "Say yes."]
    options = ["--dtype", "f32", "--temperature", 0, "--reply", 24]
    together = replies(*options, *prompts)
    assert "Paris" in together[0]["text"] and len({len(reply["logits"]) for reply in together}) > 1
    assert [reply["text"] + "\n" for reply in together] == [run(*options, prompt).stdout for prompt in prompts]


def small(folder, family="llama", shard="1GB", **settings):
    """Saves a random model with SmolLM2's tokenizer, and returns it."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": 49152, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, num_hidden_layers=2, **sizes | tokens | settings)
    )
    for parameter in model.parameters():
        parameter.data = (torch.randn_like(parameter) / 8 + (parameter.data == 1)).bfloat16().float()
    model.save_pretrained(folder, max_shard_size=shard)
    AutoTokenizer.from_pretrained(SMOLLM).save_pretrained(folder)
    return model


LLAMA3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    "settings",
    [
        {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 64}, "shard": "200KB"},
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0}, "attention_bias": True, "mlp_bias": True},
        {"family": "qwen2", "tie_word_embeddings": True},
        {"family": "qwen3", "head_dim": 64},
        {"family": "smollm3", "no_rope_layer_interval": 2},
    ],
)
def test_each_family(tmp_path, settings):
    assert largest_error(tmp_path, small(tmp_path, **settings), "--dtype", "f32") < 1e-3


def test_a_prompt_of_several_chunks(tmp_path):
    model = small(tmp_path, max_position_embeddings=5000)
    assert largest_error(tmp_path, model, "--dtype", "f32", "--context", 5000, prompts=["one two " * 2100]) < 1e-3


def words(codes, order=range(8)):
    """Eight codes of a row to a word, from its lowest bits up in this order."""
    return (codes.unflatten(1, (-1, 8))[..., list(order)] << torch.arange(0, 32, 4)).sum(2).int()


def quantised(method, n, k):
    """Random tensors of a layer in a format, and the weights that they stand for."""
    codes, zeros = torch.randint(16, (n, k)), torch.randint(1, 16, (n, k // GROUP))
    scales, groups = (torch.rand(n, k // GROUP) / 32).bfloat16().float(), torch.arange(k) // GROUP
    if method == "gptq":
        groups = groups[torch.arange(k) * 37 % k]
        stored = {"qweight": words(codes).T, "qzeros": words(zeros.T - 1), "scales": scales.T, "g_idx": groups.int()}
    elif method == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        stored = {"qweight": words(codes.T, order), "qzeros": words(zeros.T, order), "scales": scales.T}
    elif method == "int4":
        stored = {"weight_packed": words(codes), "weight_scale": scales, "weight_zero_point": words(zeros.T).T}
    elif method == "mxfp4":
        powers = torch.randint(121, 124, (n, k // 32))
        stored = {"weight_packed": (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), "weight_scale": powers.byte()}
        return stored, torch.tensor(E2M1)[codes] * (2.0 ** (powers - 127)).repeat_interleave(32, 1)
    else:
        blocks, levels = torch.randint(256, (n * k // 64,)), torch.linspace(-1, 1, 256)
        outer = torch.rand((len(blocks) + 255) // 256) / 8
        stored = {"weight": (16 * codes[:, ::2] + codes[:, 1::2]).byte().view(-1, 1), "weight.absmax": blocks.byte()}
        stored |= {"weight.nested_absmax": outer, "weight.nested_quant_map": levels}
        stored["weight.quant_state.bitsandbytes__nf4"] = torch.tensor(list(b'{"nested_offset": 0.25}')).byte()
        absmax = levels[blocks] * outer[torch.arange(len(blocks)) // 256] + 0.25
        return stored, torch.tensor(NF4)[codes] * absmax.repeat_interleave(64).view(n, k)
    return stored, (codes - zeros[:, groups]) * scales[:, groups]


def compressed(layout, **weights):
    scheme = {"weights": {"num_bits": 4, "group_size": GROUP} | weights, "input_activations": None}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": {"group_0": scheme}}


FORMATS = {
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": True},
    "awq": {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM"},
    "int4": compressed("pack-quantized", symmetric=False),
    "mxfp4": compressed("mxfp4-pack-quantized"),
    "nf4": {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
}


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def projections(model):
    return [(name, layer) for name, layer in model.named_modules() if name.endswith("_proj")]


@pytest.mark.parametrize("method", FORMATS)
def test_each_format(tmp_path, method):
    model = small(tmp_path, "qwen2")
    tensors = load_file(tmp_path / "model.safetensors")
    for name, layer in projections(model):
        stored, layer.weight.data = quantised(method, *tensors.pop(f"{name}.weight").shape)
        tensors |= {f"{name}.{part}": tensor.contiguous() for part, tensor in stored.items()}
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, tmp_path / "new")
    (tmp_path / "new").replace(tmp_path / "model.safetensors")
    configure(tmp_path, quantization_config=FORMATS[method])
    assert largest_error(tmp_path, model, "--dtype", "f32") < 1e-3
    assert largest_error(tmp_path, model, "--dtype", "f16") < 0.1


def test_quantising_on_loading(tmp_path):
    model = small(tmp_path)
    for _, layer in projections(model):
        for group in layer.weight.data.split(128, 1):
            scale = group.abs().amax(1, keepdim=True) / 7.5
            group.copy_((group / scale).round().clamp(-8, 7) * scale)
    assert largest_error(tmp_path, model, "--dtype", "f32", "--int4") < 1e-3


def spoil(folder):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    tensors["model.norm.weight"][3] = torch.nan
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: configure(at, model_type="gpt2"), "the model_type is `gpt2`"),
        (lambda at: configure(at, num_hidden_layers=3), "no `model.layers.2.input_layernorm.weight`"),
        (lambda at: configure(at, intermediate_size=64), "gate_proj.weight` has the shape [192, 128]"),
        (lambda at: configure(at, num_key_value_heads=0), "4 heads cannot share 0"),
        (lambda at: configure(at, hidden_size="wide"), "cannot read config.json"),
        (lambda at: configure(at, rope_parameters={"rope_type": "yarn"}), "no RoPE of the type `yarn`"),
        (lambda at: configure(at, max_position_embeddings=8), "the context takes 1 to 8"),
        (lambda at: configure(at, quantization_config=FORMATS["awq"]), "no `model.layers.0.self_attn.q_proj.qweight`"),
        (lambda at: configure(at, quantization_config=FORMATS["gptq"] | {"bits": 3}), "quantization_config"),
        (lambda at: (at / "model.safetensors").write_bytes((at / "model.safetensors").read_bytes()[:-9]), "is damaged"),
        (lambda at: (at / "model.safetensors").write_bytes(b""), "model.safetensors is damaged"),
        (lambda at: (at / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda at: (at / "tokenizer.json").write_text("{"), "cannot read tokenizer.json"),
        (lambda at: (at / "chat_template.jinja").write_text("{{ raise_exception('no chat') }}"), "no chat"),
        (spoil, "the logits are NaN"),
    ],
)
def test_an_unusable_checkpoint_is_told_why(tmp_path, damage, message):
    small(tmp_path)
    damage(tmp_path)
    outcome = run("--model", tmp_path, "Hi")
    assert (outcome.returncode, outcome.stdout) == (1, "") and message in outcome.stderr, outcome.stderr
