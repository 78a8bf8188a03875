"""Answers with what transformers or peft computes. Reads {model, texts, chats, ownTokenizer} on standard input."""

import json
import sys
from pathlib import Path

import torch
import transformers

question = json.load(sys.stdin)
name = question["model"]
# AutoTokenizer rebuilds some tokenizers from their class. This other loader takes tokenizer.json as it stands.
loader = transformers.PreTrainedTokenizerFast if question.get("ownTokenizer") else transformers.AutoTokenizer
tokenizer = loader.from_pretrained(name)
if (Path(name) / "adapter_config.json").exists():
    import peft

    model = peft.AutoPeftModelForCausalLM.from_pretrained(name, dtype=torch.float32)
else:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


@torch.no_grad()
def score(text):
    tokens = torch.tensor(tokenizer(text)["input_ids"])
    logprobs = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])
    return dict(tokens=tokens.tolist(), logprobs=logprobs[:, 0].tolist())


def chat(messages):
    render = lambda **options: tokenizer.apply_chat_template(messages, add_generation_prompt=True, **options)
    return dict(text=render(tokenize=False), tokens=render()["input_ids"])


json.dump(
    dict(scores=[score(text) for text in question["texts"]], chats=[chat(one) for one in question.get("chats", [])]),
    sys.stdout,
)
