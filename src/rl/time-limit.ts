import { createContext, Script } from "node:vm";
import { codeOf } from "../common/errors.js";

export class Timeout extends Error {
  constructor(seconds: number) {
    super(`The gym took more than ${seconds} s without answering. If it needs longer, raise rollout.timeout.`);
  }
}

let sandbox: { context: { call?: () => unknown }; script: Script } | undefined;

/** No timer can stop synchronous code, but the time limit of `vm` can. It isolates nothing else. */
export function callWithin<T>(seconds: number, call: () => T): T {
  sandbox ??= { context: createContext({}), script: new Script("call()") };
  sandbox.context.call = call;
  try {
    return sandbox.script.runInContext(sandbox.context, { timeout: Math.ceil(1000 * seconds), displayErrors: false });
  } catch (error) {
    throw codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? new Timeout(seconds) : error;
  }
}
