"""Writes data/MODEL/: a small random model of each architecture from transformers, and what it computes in float64."""

import json
import shutil
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

DATA = Path(__file__).parent / "data"
# Like Qwen3's, this template drops the thinking of earlier turns.
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n"
    "{{ message.content if loop.last else message.content.split('</think>')[-1] }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SHAPE = dict(hidden_size=12, intermediate_size=19, num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=1)
LLAMA3 = dict(
    rope_type="llama3",
    rope_theta=500.0,
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=96,
)
MODELS = {
    "llama": (transformers.LlamaConfig, torch.float32, dict(attention_bias=True, mlp_bias=True)),
    "llama3": (transformers.LlamaConfig, torch.bfloat16, dict(rope_parameters=LLAMA3, tie_word_embeddings=True)),
    "qwen2": (transformers.Qwen2Config, torch.float16, dict(tie_word_embeddings=True)),
    "qwen3": (
        transformers.Qwen3Config,
        torch.bfloat16,
        dict(head_dim=10, num_attention_heads=4, num_key_value_heads=2),
    ),
}


def make_tokenizer():
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=283,
        special_tokens=["<|stop|>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    bpe.train_from_iterator(["user\nassistant\nyes\nno\nthe answer is"], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token="<|end|>", chat_template=TEMPLATE)


def make_rows(vocabulary):
    """Rows that share prefixes or are equal, with temperatures and allowed sets, and all that the losses need."""
    draw = lambda count: torch.randint(3, vocabulary, (count,)).tolist()
    prompt, twice = draw(9), draw(4)
    sequences = [
        (prompt + draw(5), [9, 10, 11, 12, 13]),
        (prompt + draw(7), [9, 10, 14, 15]),
        (prompt[:4] + draw(33), [20, 36]),
    ]
    sequences += [(twice, [1, 2, 3]), (twice, [2, 3])]
    rows = []
    for i, (tokens, targets) in enumerate(sequences):
        numbers = lambda centre, spread: (centre + spread * torch.randn(len(targets))).tolist()
        row = dict(tokens=tokens, targets=targets, temperature=[1, 0.7, 1.3, 1, 1][i], weights=numbers(0.1, 0.02))
        row.update(advantages=numbers(0, 1), values=numbers(0, 1), returns=numbers(0, 1))
        if i in (1, 2):
            row["allowed"] = [sorted({tokens[at], *draw(6)}) if n else None for n, at in enumerate(targets)]
        rows.append(row)
    return rows


def predict(model, row):
    """The log-probability and entropy at each target, and the state before it."""
    tokens, targets = torch.tensor(row["tokens"]), torch.tensor(row["targets"])
    states = model.model(tokens[None]).last_hidden_state[0, targets - 1]
    logits = model.lm_head(states) / row["temperature"]
    logprobs, entropies = [], []
    for n, at in enumerate(targets):
        allowed = row.get("allowed", [None] * len(targets))[n] or list(range(logits.shape[1]))
        logp = logits[n, allowed].log_softmax(-1)
        logprobs.append(logp[allowed.index(tokens[at])])
        entropies.append(-(logp.exp() * logp).sum())
    return torch.stack(logprobs), torch.stack(entropies), states


def token_losses(kind, model, head, row):
    logp, entropy, states = predict(model, row)
    if kind == "cross-entropy":
        return -logp
    column = lambda name: torch.tensor(row[name]).double()
    ratio, advantages, d = (logp - column("logprobs")).exp(), column("advantages"), column("reference") - logp
    policy = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.25) * advantages)
    values, old, returns = head(states)[:, 0], column("values"), column("returns")
    value = torch.max((values - returns) ** 2, (old + (values - old).clamp(-0.9, 0.9) - returns) ** 2)
    return policy - 0.05 * entropy + 0.1 * (d.exp() - d - 1) + 0.5 * value


def make_model(name, tokenizer):
    config_class, dtype, extra = MODELS[name]
    folder = DATA / name
    shutil.rmtree(folder, ignore_errors=True)
    # More rows than tokens, as in Qwen.
    config = config_class(
        **{**SHAPE, **extra}, vocab_size=len(tokenizer) + 4, max_position_embeddings=512, bos_token_id=1, eos_token_id=2
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for key, parameter in model.named_parameters():
        parameter.data = 0.3 * torch.randn(parameter.shape) + ("norm" in key)
    model.generation_config.eos_token_id = [2, 0]
    model.to(dtype).save_pretrained(folder, max_shard_size="6KB" if name == "llama3" else "1GB")
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(json.dumps(json.loads((folder / "tokenizer.json").read_text())))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64)
    head = torch.nn.Linear(config.hidden_size, 1)
    save_file({f"value_head.{key}": x.data for key, x in head.named_parameters()}, folder / "value_head.safetensors")
    head.double()

    rows = make_rows(len(tokenizer))
    expected = dict(rows=rows, logprobs=[predict(model, row)[0].tolist() for row in rows])
    for row, logprobs in zip(rows, expected["logprobs"]):
        # Far enough from the model's own for both ratio bounds to bite.
        row["logprobs"], row["reference"] = (
            (torch.tensor(logprobs) + 0.3 * torch.randn(len(logprobs))).tolist() for _ in range(2)
        )
    kind = expected["kind"] = "policy" if name in ("llama", "qwen3") else "cross-entropy"
    loss = sum((token_losses(kind, model, head, row) * torch.tensor(row["weights"])).sum() for row in rows)
    loss.backward()
    expected["loss"] = loss.item()
    greedy = model.generate(torch.tensor([rows[0]["tokens"]]), max_new_tokens=12, do_sample=False)
    expected["greedy"] = greedy[0, len(rows[0]["tokens"]) :].tolist()
    named = [*model.named_parameters(), *((f"value_head.{key}", x) for key, x in head.named_parameters())]
    save_file({key: x.grad.float() for key, x in named if x.grad is not None}, folder / "gradients.safetensors")
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    torch.manual_seed(0)
    shared_tokenizer = make_tokenizer()
    for model_name in MODELS:
        make_model(model_name, shared_tokenizer)
