import type { StartOptions } from "./options.js";
import type { Ending, Question, SandboxEvent } from "./results.js";
import type { Listener, Server } from "./server.js";

type Asked = Omit<Question, "signal"> & { question: number };

function emitWarning(text: string): void {
  process.emitWarning(text, "CarrelWarning");
}

/** Routes a sandbox's notifications to its callbacks, and the last of them to `ended`. */
export function listen(server: Server, options: StartOptions): { listener: Listener; ended: Promise<Ending> } {
  const { onEvent, onWarning = emitWarning, onAsk } = options;
  const open = new Map<number, AbortController>();

  async function ask({ question, host, port, rule }: Asked, sandbox: string): Promise<void> {
    if (!onAsk) return;
    const controller = new AbortController();
    open.set(question, controller);
    // Only true allows, and a program without types can answer anything.
    let answer: unknown = false;
    try {
      answer = await onAsk({ host, port, rule, signal: controller.signal });
    } catch (error) {
      if (!controller.signal.aborted) onWarning(`onAsk failed, so the answer is no: ${String(error)}`);
    }
    const { reason } = Object(answer) as { reason?: string };
    server.notify("sandbox.answer", { sandbox, question, allow: answer === true, reason });
  }

  function endQuestion(question: number): void {
    open.get(question)?.abort();
    open.delete(question);
  }

  let listener!: Listener;
  const ended = new Promise<Ending>((end, fail) => {
    listener = (method, params, sandbox) => {
      if (method === "sandbox.event") onEvent?.(params as SandboxEvent);
      else if (method === "sandbox.warning") onWarning((params as { text: string }).text);
      else if (method === "sandbox.question") void ask(params as Asked, sandbox);
      else if (method === "sandbox.question_ended") endQuestion((params as Asked).question);
      else if (method === "sandbox.ended") end(params as Ending);
      else if (method === "server.lost" && params instanceof Error) fail(params);
    };
  });
  // This also handles the rejection, since no one has to wait for the end.
  const endQuestions = (): void => [...open.keys()].forEach(endQuestion);
  ended.then(endQuestions, endQuestions);
  return { listener, ended };
}
