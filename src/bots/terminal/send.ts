import type { Session, Shell, ShellRequest } from "../../commands/shell.ts";
import type { Keyboard } from "./keyboard.ts";
import type { Screen } from "./screen.ts";

export interface Terminal {
  shell: Shell;
  session: Session;
  screen: Screen;
  keyboard: Keyboard;
}

/** Shows what a request leads to. Meanwhile Ctrl-C says `stop`, and a second one ends the input. */
export async function send(terminal: Terminal, request: ShellRequest): Promise<void> {
  const { shell, session, screen, keyboard } = terminal;
  const sign = keyboard.showWorking("Working… Ctrl-C stops.");
  let isStopping = false;
  let hasQuit = false;

  async function follow(sent: ShellRequest): Promise<void> {
    for await (const event of shell(session, sent)) {
      if (hasQuit) return;
      sign.above(() => screen.show(event));
    }
  }

  try {
    await new Promise<void>((resolve, reject) => {
      keyboard.onInterrupt(() => {
        if (isStopping) {
          hasQuit = true;
          keyboard.quit();
          return resolve();
        }
        isStopping = true;
        sign.say("Stopping… Ctrl-C again quits.");
        follow({ kind: "say", text: "stop", isAside: true }).catch(reject);
      });
      follow(request).then(resolve, reject);
    });
  } finally {
    keyboard.onInterrupt(undefined);
    sign.end();
  }
}
