"""Writes OUT/: a LoRA adapter from peft on MODEL, one fixed batch, and TRL's GRPO loss and gradients on it.

    make_grpo.py MODEL OUT

TRL turns the rewards into advantages itself; only the sampling is replaced, by fixed replies.
"""

import json
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
import trl
from datasets import Dataset
from safetensors.torch import save_file

model_name, out = sys.argv[1], Path(sys.argv[2])
PROMPTS = ["Is the answer yes?", "Name a number."]
REPLIES = [["yes", "no, it is not", "the answer is yes", "?"], ["7", "seven", "no", "the answer is 12"]]
REWARDS = [1.0, 0.0, 0.75, 0.0, 0.35, 0.1, 0.35, 0.9]

torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
base = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
end = [tokenizer.eos_token_id]


def fixed_replies(prompts, trainer):
    texts = [prompt[0]["content"] for prompt in prompts]
    batch["prompts"] = [
        tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"] for prompt in prompts
    ]
    batch["replies"] = [
        tokenizer.encode(REPLIES[PROMPTS.index(text)][i % 4], add_special_tokens=False) + end
        for i, text in enumerate(texts)
    ]
    return dict(prompt_ids=batch["prompts"], completion_ids=batch["replies"], logprobs=None)


batch = dict(rewards=REWARDS, losses={})
examples = [{"prompt": [{"role": "user", "content": text}]} for text in PROMPTS for _ in range(4)]
settings = trl.GRPOConfig(
    tempfile.mkdtemp(), use_cpu=True, bf16=False, gradient_checkpointing=False, report_to="none", per_device_train_batch_size=8,
    num_generations=4, temperature=0.9, beta=0.04, epsilon=0.2, epsilon_high=0.28, use_bias_correction_kl=False,
)  # fmt: skip
trainer = trl.GRPOTrainer(
    base, reward_funcs=lambda completions, **_: REWARDS, args=settings, train_dataset=Dataset.from_list(examples), processing_class=tokenizer,
    peft_config=peft.LoraConfig(r=3, lora_alpha=5, target_modules="all-linear", task_type="CAUSAL_LM"), rollout_func=fixed_replies,
)  # fmt: skip
model = trainer.model.train()
trained = {name: x for name, x in model.named_parameters() if x.requires_grad}
for name, x in trained.items():
    if "lora_B" in name:
        x.data = 0.3 * torch.randn(x.shape) / base.config.hidden_size**0.5
model.save_pretrained(out)
(out / "README.md").unlink()

inputs = trainer._generate_and_score_completions(examples)
mask = inputs["completion_mask"].bool()
ids = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], 1)
attended = torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], 1)
with torch.no_grad():
    logprobs = trainer._get_per_token_logps_and_entropies(model, ids, attended, mask.shape[1])[0]
# As if the weights had moved since sampling, so that both ratio bounds bite.
inputs["old_per_token_logps"] = logprobs + 0.25 * torch.randn(logprobs.shape)
batch["logprobs"] = [row[keep].tolist() for row, keep in zip(inputs["old_per_token_logps"], mask)]

gradients = {}
trainer.current_gradient_accumulation_steps = 1
for loss_type in ("dapo", "grpo"):
    trainer.loss_type = loss_type
    model.zero_grad()
    loss = trainer.compute_loss(model, inputs)
    loss.backward()
    batch["losses"][loss_type] = loss.item()
    for name, x in trained.items():
        gradients[f"{loss_type}/{name.removeprefix('base_model.model.').replace('.default', '')}"] = x.grad.clone()
save_file(gradients, out / "gradients.safetensors")
(out / "batch.json").write_text(json.dumps(batch))
