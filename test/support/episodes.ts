export function turn(reward, sampled = {}) {
  const { tokens = [5] } = sampled;
  return {
    messages: [],
    continues: sampled.extends ?? false,
    reply: "",
    stop: "end",
    rewards: { reward },
    sampled: { prompt: [3], extends: false, tokens, logprobs: tokens.map(() => -1), temperature: 1, ...sampled },
  };
}

export function episode(turns, more = {}) {
  return {
    format: 1,
    task: "t",
    split: "train",
    group: 0,
    turns,
    rewards: {},
    outcome: "scored",
    stop: "done",
    metrics: {},
    ...more,
  };
}
