"""Train a tiny tokenizer in each family's style, and record the ids that `tokenizers` gives.

    python tools/make_tokenizer_fixtures.py internal/tokenizer/testdata [--wikitext FOLDER]

With --wikitext it also records the ids of two real tokenizers, which it downloads.
The texts here are model-written.
"""

import argparse
import hashlib
import json
import random
import struct
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

SAMPLES = [
    "",
    " ",
    "The miller's weights were wrong, and the baker weighed the flour again.",
    " It's late; they'RE here, we'VE eaten, I'll go. He'd said 'ſ so, DON'T.",
    "In 1987 the 12345678 sacks cost 3.14159 each, or ½ of ²³ and ٣٤٥.",
    "one  two   three    four        five" + " " * 40 + "six  ",
    "\tif x:\n\t\treturn y\r\n\r\n\n\n  \n    pass \t \n",
    "camelCaseName HTTPServer snake_case a/b/c.go //\n/* */ x+=1;\n\n",
    "磨坊主的秤不准。粉をもう一度量った。 밀가루를 다시 달았다",
    "flour 🌾🥖 baker 👩🏽‍🍳 ❤️ 🇫🇷!",
    "café cafe\u0301 Ångström \u212b ﬁne Мельник मैदा دقيق",
    "a\u00a0b\u3000 c\u2028d\u0085 e\x0b\x0c\x1c \x04\x00\x7f\u200b\ufeff\ufffd",
    "<s>user\nWeigh it.</s> <s> again<|end|>  \n then<unk><tool>x <tool> <s",
    "a word, swords  <left> <right>  <left> word_ fineword word ▁marked▁▁ <0x41>",
    "unmergeable and unmergeable",
]
ALPHABET = [
    *"  \n\t\rabeT's1٣.,/é\u0301秤🌾\u00a0",
    "the",
    " the",
    "<s>",
    "<|end|>",
    "<tool>",
    "  ",
]
LETTERS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = LETTERS + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|"
TEKKEN += r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES
SPECIAL = ["<unk>", "<s>", "</s>"]
MERGES = 120
REAL = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


def texts() -> list[str]:
    rng = random.Random(1)
    return SAMPLES + ["".join(rng.choices(ALPHABET, k=16)) for _ in range(12)]


def train(splitter: pre.PreTokenizer, alphabet: list[str], corpus: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=0, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    trainer.vocab_size = tokenizer.get_vocab_size() + MERGES
    tokenizer.train_from_iterator(corpus, trainer)
    model: dict[str, Any] = json.loads(tokenizer.to_str())["model"]
    return model


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def byte_level(*steps: pre.PreTokenizer, lacks: str = "", ignore_merges: bool = False) -> Tokenizer:
    # Training on whole texts gives merges across every boundary that a pattern might draw.
    whole = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    model = train(whole, pre.ByteLevel.alphabet(), texts()[:-1])
    tokens = [t for t in [*model["vocab"], "Ġunmergeable"] if not set(t) & set(lacks)]
    merges = [(a, b) for a, b in model["merges"] if a + b in tokens]
    vocabulary = numbered(SPECIAL + tokens)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = steps[0] if len(steps) == 1 else pre.Sequence(list(steps))
    tokenizer.add_special_tokens([*SPECIAL, "<|end|>"])
    tokenizer.add_tokens([AddedToken("<tool>", normalized=False)])
    return tokenizer


def by_pattern(pattern: str, ignore_merges: bool = False) -> Tokenizer:
    plain = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return byte_level(pre.Split(Regex(pattern), "isolated"), plain, ignore_merges=ignore_merges)


def sentence_piece(
    normalizer: norm.Normalizer | None,
    splitter: pre.PreTokenizer | None = None,
    fallback: bool = True,
) -> Tokenizer:
    model = train(pre.Metaspace(), [], SAMPLES[:8])
    pieces = [*model["vocab"], "▁▁", "▁▁▁▁", ",▁", ",▁and"]
    # As in a vocabulary converted from SentencePiece, every way to make a token is a merge.
    cuts = [(p[:i], p[i:]) for p in pieces for i in range(1, len(p))]
    merges = [(a, b) for a, b in cuts if a in pieces and b in pieces]
    vocabulary = numbered(SPECIAL + [f"<0x{b:02X}>" for b in range(256) if fallback] + pieces)
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=fallback)
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def styles() -> dict[str, Tokenizer]:
    words, marks = pre.ByteLevel(add_prefix_space=False), norm.Replace(" ", "▁")
    legacy = norm.Sequence([norm.Prepend("▁"), marks])
    made = {
        "gpt2": byte_level(words),
        "smollm2": byte_level(pre.Digits(individual_digits=True), words, lacks="Ą"),
        "llama3": by_pattern(LLAMA3, ignore_merges=True),
        "qwen": by_pattern(QWEN2),
        "tekken": by_pattern(TEKKEN, ignore_merges=True),
        "llama2": sentence_piece(legacy),
        "phi3": sentence_piece(legacy),
        "mistral": sentence_piece(None, pre.Metaspace(prepend_scheme="first", split=False)),
        "gemma3": sentence_piece(marks, pre.Split(" ", "merged_with_previous")),
        "flags": sentence_piece(norm.NFKC(), pre.Metaspace(), fallback=False),
        "prefix": byte_level(pre.ByteLevel(add_prefix_space=True)),
        "splits": byte_level(
            pre.Split(Regex("[,.]"), "merged_with_previous"),
            pre.Split(" ", "merged_with_next"),
            pre.Split(Regex("[aeh]"), "contiguous"),
            pre.Split(Regex(r"[^\t]+"), "removed", invert=True),
            pre.Digits(),
            pre.ByteLevel(add_prefix_space=False, use_regex=False),
        ),
    }
    made["qwen"].normalizer = norm.NFC()
    made["phi3"].add_special_tokens([AddedToken(t, rstrip=True) for t in ("</s>", "<|end|>")])
    made["phi3"].add_special_tokens(["<|endoftext|>"])
    made["gemma3"].add_tokens([AddedToken(t, normalized=False) for t in ("▁▁", "\n\n", "<tool>")])
    made["flags"].add_tokens(
        [
            AddedToken("word", single_word=True),
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("fine", normalized=True),
        ]
    )
    for name in ("llama3", "tekken", "llama2", "phi3", "mistral", "gemma3"):
        made[name].post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 1)]
        )
    return made


def encode(tokenizer: Tokenizer, text: str, parse_special: bool) -> list[int]:
    tokenizer.encode_special_tokens = not parse_special
    return list(tokenizer.encode(text, add_special_tokens=False).ids)


def expected(tokenizer: Tokenizer) -> dict[str, Any]:
    return {
        "plain": [encode(tokenizer, text, False) for text in texts()],
        "special": [encode(tokenizer, text, True) for text in texts()],
        "bos": tokenizer.encode("").ids,
    }


def write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wikitext", type=Path)
    args = parser.parse_args()
    write(args.folder / "texts.json", texts())
    for name, tokenizer in styles().items():
        saved = json.loads(tokenizer.to_str())
        if name in ("gpt2", "llama2"):  # as older files have it
            saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]
            del saved["model"]["type"], saved["model"]["ignore_merges"]
        write(args.folder / name / "tokenizer.json", saved)
        write(args.folder / name / "ids.json", expected(Tokenizer.from_str(json.dumps(saved))))
    for name in REAL if args.wikitext else []:
        tokenizer = Tokenizer.from_pretrained(name)
        ids = encode(tokenizer, (args.wikitext / "wiki.test.raw").read_text("utf-8"), False)
        digest = hashlib.sha256(struct.pack(f"<{len(ids)}i", *ids)).hexdigest()
        record = expected(tokenizer) | {"wikitext": f"{len(ids)} {digest}"}
        write(args.folder / "real" / f"{name.split('/')[1]}.json", record)


if __name__ == "__main__":
    main()
