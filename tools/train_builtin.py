"""Train the built-in language model and write it as an f16 GGUF.

    python tools/train_builtin.py NLTK_DATA/corpora internal/builtin/model.gguf

The corpora folder needs gutenberg, inaugural and state_union, unpacked.
"""

import argparse
import json
import math
import re
import time
from pathlib import Path

import gguf
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

CORPORA = ("gutenberg", "inaugural", "state_union")
VOCABULARY, CONTEXT, WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS = 4096, 512, 256, 512, 4, 4, 2
ROPE_BASE, NORM_EPSILON = 10000.0, 1e-5
END = "<|endoftext|>"
HELD_OUT = 0.02
BATCH = 8


def read_works(corpora: Path) -> list[str]:
    """Return each work as unwrapped paragraphs, the way people type text today."""
    works = []
    for corpus in CORPORA:
        for path in sorted((corpora / corpus).glob("*.txt")):
            if path.name.startswith("shakespeare"):  # first-folio spelling
                continue
            text = path.read_text(encoding="latin-1").replace("\r", "")
            text = re.sub(r"[^\n -~]|\b\d+:\d+ ", "", text)
            if path.name.startswith("bible"):  # whole, it would be a third of the data
                text = text[-len(text) // 3 :]
            separator = r"\n\s*\n" if corpus == "gutenberg" else r"\n+"
            paragraphs = (" ".join(p.split()) for p in re.split(separator, text))
            works.append("\n\n".join(p for p in paragraphs if p))
    return works


def train_tokenizer(texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def encode(tokenizer: Tokenizer, texts: list[str]) -> torch.Tensor:
    end = tokenizer.token_to_id(END)
    return torch.tensor([i for e in tokenizer.encode_batch(texts) for i in [*e.ids, end]])


def windows(tokens: torch.Tensor, offset: int = 0) -> torch.Tensor:
    count = (len(tokens) - offset) // CONTEXT
    return tokens[offset : offset + count * CONTEXT].view(count, CONTEXT)


def perplexity(model: LlamaForCausalLM, tokens: torch.Tensor) -> float:
    with torch.no_grad():
        losses = [model(w[None], labels=w[None]).loss.item() for w in windows(tokens)]
    return math.exp(sum(losses) / len(losses))


def muon_step(matrices: list[torch.Tensor], momenta: list[torch.Tensor], rate: float) -> None:
    """Muon (Jordan et al., 2024) in float32: torch's own needs bfloat16, slow on most CPUs."""
    for weight, momentum in zip(matrices, momenta, strict=True):
        assert weight.grad is not None
        momentum.mul_(0.95).add_(weight.grad)
        tall = weight.shape[0] > weight.shape[1]
        step = weight.grad + 0.95 * momentum
        step = (step.T if tall else step) / (step.norm() + 1e-7)
        for _ in range(5):
            gram = step @ step.T
            step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
        weight.mul_(1 - 0.05 * rate).sub_(step.T if tall else step, alpha=rate)


def train(model: LlamaForCausalLM, tokens: torch.Tensor, epochs: int) -> None:
    named = list(model.named_parameters())
    matrices: list[torch.Tensor] = [p for n, p in named if "_proj" in n]
    others = [p for n, p in named if "_proj" not in n]
    momenta = [torch.zeros_like(m) for m in matrices]
    adam = torch.optim.AdamW(others, lr=0.004, betas=(0.9, 0.95), weight_decay=0.02)
    batches = []
    for _ in range(epochs):
        epoch = windows(tokens, int(torch.randint(CONTEXT, ())))
        batches += epoch[torch.randperm(len(epoch))].split(BATCH)

    def rate(step: int) -> float:
        return min((step + 1) / 40, 1.0, (len(batches) - step) / (0.6 * len(batches)))

    schedule = torch.optim.lr_scheduler.LambdaLR(adam, rate)
    start = time.monotonic()
    for step, batch in enumerate(batches):
        loss = model(batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        with torch.no_grad():
            muon_step(matrices, momenta, 0.01 * rate(step))
        adam.step()
        schedule.step()
        model.zero_grad()
        if step % 10 == 0:
            seconds = time.monotonic() - start
            print(f"{step}/{len(batches)} loss {loss.item():.3f} {seconds:.0f}s", flush=True)


def interleave(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """Make RoPE's pairs neighbours, as a Llama GGUF has them."""
    return weight.view(heads, 2, -1, WIDTH).transpose(1, 2).reshape(weight.shape)


def write_gguf(path: Path, model: LlamaForCausalLM, tokenizer: Tokenizer) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("qeval built-in")
    writer.add_license("mit")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)
    writer.add_vocab_size(VOCABULARY)

    tokens = [tokenizer.id_to_token(i) for i in range(VOCABULARY)]
    kinds = [gguf.TokenType.CONTROL if t == END else gguf.TokenType.NORMAL for t in tokens]
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokens.index(END))
    writer.add_eos_token_id(tokens.index(END))
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        if "q_proj" in name:
            weight = interleave(weight, HEADS)
        elif "k_proj" in name:
            weight = interleave(weight, KV_HEADS)
        stored = weight.half() if weight.ndim == 2 else weight
        writer.add_tensor(f"{names.get_name(name.removesuffix('.weight'))}.weight", stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path, help="also save a Hugging Face folder here")
    arguments = parser.parse_args()
    torch.manual_seed(0)

    works = read_works(arguments.corpora)
    cuts = [int(len(work) * (1 - HELD_OUT)) for work in works]
    seen = [work[:cut] for work, cut in zip(works, cuts, strict=True)]
    unseen = [work[cut:] for work, cut in zip(works, cuts, strict=True)]
    tokenizer = train_tokenizer(seen)
    training, held_out = encode(tokenizer, seen), encode(tokenizer, unseen)
    print(f"{len(training)} training tokens, {len(held_out)} held out", flush=True)

    config = LlamaConfig.from_dict(
        {
            "vocab_size": VOCABULARY,
            "hidden_size": WIDTH,
            "intermediate_size": HIDDEN,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": NORM_EPSILON,
            "rope_parameters": {"rope_type": "default", "rope_theta": ROPE_BASE},
            "tie_word_embeddings": True,
            "use_cache": False,
        }
    )
    model = LlamaForCausalLM(config)
    train(model, training, arguments.epochs)
    if arguments.checkpoint:
        model.save_pretrained(arguments.checkpoint)
        tokenizer.save(str(arguments.checkpoint / "tokenizer.json"))
    write_gguf(arguments.output, model, tokenizer)
    print(f"held-out perplexity {perplexity(model, held_out):.2f}")


if __name__ == "__main__":
    main()
