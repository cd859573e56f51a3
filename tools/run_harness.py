"""Print what lm-evaluation-harness and transformers make of some tasks and a text, as JSON.

    python tools/run_harness.py MODEL... --tasks FILE... [--task-items N]
        [--text FILE --context N --chunks N]

A MODEL is a Hugging Face folder or name, run in float32. Each task is prompted and marked by the
harness's own definition of ARC, HellaSwag or LAMBADA. The text is scored as GPTQ's authors do.
docs/compare.md has the commands that wrote the tests' answers.
"""

import argparse
import bz2
import json
import math
import re
from pathlib import Path
from typing import Any

import lm_eval
import torch
import transformers
from datasets.arrow_dataset import Dataset
from datasets.dataset_dict import DatasetDict
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks._yaml_loader import load_yaml

Row = dict[str, Any]


def capitalized(context: str) -> str:
    """The harness capitalizes a field, the unfinished last sentence, that the text form joins."""
    return re.sub(r"(?<=[.!?] )[a-z][^.!?]*$", lambda match: match[0].capitalize(), context)


def read_rows(path: Path) -> tuple[str, list[Row]]:
    """Return the harness's definition for a file, and its tasks in that data set's columns."""
    data = path.read_bytes()
    lines = (bz2.decompress(data) if path.suffix == ".bz2" else data).decode().strip().split("\n")
    if not lines[0].startswith("{"):
        groups = [lines[i : i + 6] for i in range(0, len(lines), 6)]
        rows = [{"query": capitalized(g[0]), "label": g[1], "choices": g[2:]} for g in groups]
        return "hellaswag/hellaswag", rows
    records = [json.loads(line) for line in lines]
    if "continuation" in records[0]:
        return "lambada/lambada_openai", [
            {"text": f"{r['context']} {r['continuation']}"} for r in records
        ]
    # PIQA has the same prompt.
    return "arc/arc_easy", [
        {
            "question": r["query"].removeprefix("Question: ").removesuffix("\n"),
            "choices": {"text": r["choices"], "label": list(range(len(r["choices"])))},
            "answerKey": r["gold"],
        }
        for r in records
    ]


def answer(model: HFLM, path: Path, limit: int | None) -> list[Row]:
    definition, rows = read_rows(path)
    config = load_yaml(Path(lm_eval.__file__).parent / "tasks" / f"{definition}.yaml")
    splits = DatasetDict(test=Dataset.from_list(rows[:limit]))
    config.update(
        custom_dataset=lambda **_: splits,
        process_docs=None,
        training_split=None,
        validation_split=None,
        test_split="test",
        num_fewshot=0,
    )
    tasks = {config["task"]: ConfigurableTask(config=config)}
    results = lm_eval.evaluate(model, tasks, bootstrap_iters=0)
    return [
        {
            "log_probs": [round(log_prob, 4) for log_prob, _ in sample["filtered_resps"]],
            "acc": int(sample["acc"]),
            "acc_norm": int(sample.get("acc_norm", 0)),
        }
        for sample in results["samples"][config["task"]]
    ]


def perplexity(
    model: torch.nn.Module,
    tokenizer: transformers.PreTrainedTokenizerBase,
    text: str,
    context: int,
    chunks: int,
) -> float:
    rows = [line if line.strip() else "" for line in text.splitlines(keepends=True)]
    tokens = tokenizer("\n\n".join(rows), return_tensors="pt").input_ids
    windows = tokens[0, : chunks * context].reshape(chunks, 1, context)
    with torch.no_grad():
        return math.exp(sum(model(w, labels=w).loss.item() for w in windows) / chunks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--tasks", nargs="*", type=Path, default=[])
    parser.add_argument("--task-items", type=int)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--chunks", type=int, default=1)
    args = parser.parse_args()

    answers: dict[str, Row] = {}
    for name in args.models:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        # AutoTokenizer would replace some of tokenizer.json's rules with those of its class.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
        tokenizer.pad_token_id = model.config.eos_token_id
        harness = HFLM(model, tokenizer=tokenizer, prefix_token_id=model.config.eos_token_id)
        answers[name] = {"tasks": [answer(harness, path, args.task_items) for path in args.tasks]}
        if args.text:
            text = args.text.read_text(encoding="utf-8")
            answers[name]["perplexity"] = perplexity(
                model, tokenizer, text, args.context, args.chunks
            )
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
