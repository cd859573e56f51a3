"""Make tiny random models with transformers, and record the logits that it computes.

    python tools/make_model_fixtures.py internal/model/testdata [NAME ...]

Each folder gets a model, a tokenizer, expected.json (a text and its first tokens) and logits.npy.
"""

import argparse
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

VOCABULARY, POSITIONS, END = 272, 48, "<|endoftext|>"
# The vocabulary is padded beyond the tokenizer's, as many real ones are.
TOKENS = 270
TEXT = "the rain in the north stays in the hills, and then the thin river runs on to the sea"
# The tokens are those that start a text, for programs that take only text.
PROMPT = "When 12 geese left the north, Ida (who knew why?) quietly fixed the big jam pot."

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-2,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}


@dataclass
class Fixture:
    model_type: str
    settings: dict[str, Any]
    dtype: torch.dtype = torch.bfloat16
    shard_size: str = "1GB"
    # Keys to write into config.json afterwards, as older releases did. ... removes a key.
    rewrite: dict[str, Any] = field(default_factory=dict)


def rope(kind: str = "default", /, **settings: object) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


def older(kind: str, **settings: object) -> dict[str, Any]:
    """RoPE's settings in the form of transformers 4."""
    scaling = {"type": kind, **settings}
    return {"rope_parameters": ..., "rope_theta": 500.0, "rope_scaling": scaling}


def long_rope(original: int, pairs: int, **settings: object) -> dict[str, Any]:
    short, long = ([1 + step * i for i in range(pairs)] for step in (0.3, 1.7))
    factors = rope("longrope", short_factor=short, long_factor=long, **settings)
    return SIZES | factors | {"original_max_position_embeddings": original}


GEMMA = SIZES | {
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 3,
    "sliding_window": 12,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 900.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
    },
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 4,
    "patch_size": 2,
    "vision_use_head": False,
}
WIDE_HEADS = SIZES | {"head_dim": 16}
ORIGINAL = {"original_max_position_embeddings": 64}
EXPERTS = {"num_experts_per_tok": 2, "intermediate_size": 32}
QWEN_EXPERTS = SIZES | EXPERTS | rope() | {"num_experts": 4, "moe_intermediate_size": 32}

FIXTURES = {
    "gpt2": Fixture(
        "gpt2",
        {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 256}
        | {"layer_norm_epsilon": 1e-2, "bos_token_id": 0, "eos_token_id": 0},
        torch.float16,
    ),
    "llama": Fixture("llama", SIZES | rope() | {"hidden_size": 64}, shard_size="60KB"),
    "llama-linear": Fixture(
        "llama",
        SIZES | rope() | {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
        torch.float16,
        rewrite=older("linear", factor=4.0),
    ),
    "llama-llama3": Fixture(
        "llama",
        WIDE_HEADS
        | {"tie_word_embeddings": True}
        | rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL),
    ),
    "llama-yarn": Fixture("llama", WIDE_HEADS | rope("yarn", factor=4.0, **ORIGINAL)),
    "mistral": Fixture("mistral", SIZES | rope() | {"sliding_window": 12}),
    "mixtral": Fixture("mixtral", SIZES | EXPERTS | rope() | {"num_local_experts": 4}),
    "qwen2": Fixture(
        "qwen2",
        SIZES | rope() | {"tie_word_embeddings": True},
        rewrite={"sliding_window": 12, "use_sliding_window": False, "layer_types": ...},
    ),
    "qwen2-window": Fixture(
        "qwen2",
        SIZES | rope() | {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1},
        rewrite={"layer_types": ...} | older("yarn", factor=4.0, attention_factor=1.3, **ORIGINAL),
    ),
    "qwen3": Fixture("qwen3", WIDE_HEADS | rope()),
    "qwen3-yarn": Fixture(
        "qwen3",
        WIDE_HEADS
        | {"tie_word_embeddings": True}
        | rope("yarn", factor=4.0, beta_fast=4, beta_slow=0.25, **ORIGINAL),
    ),
    "qwen3-moe": Fixture("qwen3_moe", QWEN_EXPERTS | {"norm_topk_prob": True}),
    "qwen3-moe-unnormalized": Fixture("qwen3_moe", QWEN_EXPERTS | {"norm_topk_prob": False}),
    "gemma3": Fixture("gemma3_text", GEMMA),
    "gemma3-multimodal": Fixture(
        "gemma3",
        {
            "text_config": GEMMA | {"query_pre_attn_scalar": 9},
            "vision_config": VISION,
            "mm_tokens_per_image": 4,
        },
    ),
    "phi3": Fixture("phi3", SIZES | rope() | {"sliding_window": 12}),
    "phi3-long": Fixture("phi3", long_rope(32, 3, partial_rotary_factor=0.75)),
    "phi3-short": Fixture("phi3", long_rope(256, 4) | {"max_position_embeddings": 1024}),
}


def make_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=TOKENS,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    return tokenizer


def randomize(model: torch.nn.Module, gemma: bool) -> None:
    """Make every weight large enough to matter: transformers starts most near zero or at one."""
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            centre = 0.0 if gemma or name.endswith("bias") else 1.0
            weight.normal_(centre, 0.3)
        else:
            weight.normal_(0.0, 0.2)


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, sort_keys=True) + "\n", encoding="utf-8")


def make(folder: Path, fixture: Fixture, tokenizer: Tokenizer, tokens: list[int]) -> None:
    torch.manual_seed(0)
    settings = json.loads(json.dumps(fixture.settings))  # transformers changes what it is given
    config = transformers.AutoConfig.for_model(fixture.model_type, **settings)
    model_class: Any = transformers.AutoModelForCausalLM
    if fixture.model_type == "gemma3":
        model_class = transformers.AutoModelForImageTextToText
    model = model_class.from_config(config)
    with torch.no_grad():
        randomize(model, fixture.model_type.startswith("gemma"))
    shutil.rmtree(folder, ignore_errors=True)
    model.to(fixture.dtype).save_pretrained(folder, max_shard_size=fixture.shard_size)
    (folder / "generation_config.json").unlink()
    saved = json.loads((folder / "config.json").read_text()) | fixture.rewrite
    write_json(folder / "config.json", {k: v for k, v in saved.items() if v is not ...})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"bos_token": END, "eos_token": END})

    # The logits are those of the folder as saved, read afresh.
    model = model_class.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([tokens])).logits[0]
    np.save(folder / "logits.npy", logits.numpy())
    write_json(folder / "expected.json", {"text": PROMPT, "tokens": tokens})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*", default=list(FIXTURES))
    arguments = parser.parse_args()
    tokenizer = make_tokenizer()
    tokens = tokenizer.encode(PROMPT).ids[:POSITIONS]
    assert len(tokens) == POSITIONS
    for name in arguments.names:
        make(arguments.output / name, FIXTURES[name], tokenizer, tokens)


if __name__ == "__main__":
    main()
