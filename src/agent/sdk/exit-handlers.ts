import type { EventEmitter } from "node:events";

const EVENTS = ["SIGINT", "SIGTERM", "unhandledRejection"];

/**
 * On import, the SDK's tracing sets handlers that would exit while Sayso is still draining. Any
 * drop-in or package may import it at any time, so each new handler is looked at.
 */
export function keepExitHandlersOff(): void {
  const emitter: EventEmitter = process;
  if (!emitter.listeners("newListener").includes(onNew)) emitter.on("newListener", onNew);
  removeExitHandlers();
}

/** Node tells of a listener before it adds it. */
function onNew(event: string): void {
  if (EVENTS.includes(event)) queueMicrotask(removeExitHandlers);
}

function removeExitHandlers(): void {
  const emitter: EventEmitter = process;
  for (const event of EVENTS) {
    const own = emitter.listeners(event).filter((one) => /hasOtherListenersFor/.test(String(one)));
    // Node types a listener as a bare `Function`.
    for (const listener of own) emitter.off(event, listener as () => void);
  }
}
