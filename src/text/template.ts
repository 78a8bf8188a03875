/** A model's Jinja chat template. */
import { Template } from "@huggingface/jinja";
import { InputError, messageOf } from "../common/errors.js";
import type { Message, Tokenizer } from "./tokenizer.js";

/** Templates expect OpenAI's names. */
function forTemplate({ role, content, toolCalls, toolCallId }: Message): Record<string, unknown> {
  const calls = toolCalls?.map(({ id, ...call }) => ({ ...(id && { id }), type: "function", function: call }));
  return { role, content, ...(calls && { tool_calls: calls }), ...(toolCallId && { tool_call_id: toolCallId }) };
}

/** `specialTokens` are variables such as `bos_token`. */
export function chatRenderer(source: string | undefined, specialTokens: Record<string, string>): Tokenizer["render"] {
  let template: Template | undefined;
  return (messages, { generate = true, variables } = {}) => {
    if (source === undefined) {
      throw new InputError(
        "This model has no chat template. Use its instruction-tuned version, or put a chat_template.jinja in its folder.",
      );
    }
    try {
      // These two tags only mark the assistant's text for transformers.
      template ??= new Template(
        source.replace(
          /({%-?\s*)(end)?generation(\s*-?%})/g,
          (_, open, end, close) => `${open}${end ? "endif" : "if true"}${close}`,
        ),
      );
      return template.render({
        ...specialTokens,
        ...variables,
        messages: messages.map(forTemplate),
        add_generation_prompt: generate,
      });
    } catch (error) {
      throw new InputError(`The model's chat template failed: ${messageOf(error)}`);
    }
  };
}
