import { clearScreenDown, cursorTo, type Interface, moveCursor } from "node:readline";
import { colorsFor } from "./render.ts";
import type { Output } from "./screen.ts";

const FRAMES = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const FRAME_MS = 120;

/** The last line of the screen while Sayso works. */
export interface WorkingSign {
  say(words: string): void;
  /** Prints above the sign. */
  above(print: () => void): void;
  /** Leaves no trace. */
  end(): void;
}

export const NO_SIGN: WorkingSign = { say() {}, above: (print) => print(), end() {} };

/** The sign stands in for the prompt, so whatever is typed ahead stays whole beside it. */
export function showWorking(readline: Interface, output: Output, firstWords: string): WorkingSign {
  const { dim } = colorsFor(output);
  let words = firstWords;
  let frame = 0;
  let isOver = false;

  function draw(): void {
    readline.setPrompt(dim(`${FRAMES[frame++ % FRAMES.length]} ${words} `));
    readline.prompt(true);
  }

  function above(print: () => void): void {
    const { rows } = readline.getCursorPos();
    moveCursor(output, 0, -rows);
    cursorTo(output, 0);
    clearScreenDown(output);
    print();
    // Readline goes up this far again when it next draws.
    output.write("\n".repeat(rows));
  }

  function end(): void {
    if (isOver) return;
    isOver = true;
    clearInterval(timer);
    readline.off("close", end);
    above(() => {});
    readline.setPrompt("");
  }

  readline.setPrompt("");
  // A closed readline cannot draw, as after Ctrl-D.
  readline.once("close", end);
  const timer = setInterval(draw, FRAME_MS).unref();
  return {
    say(next) {
      words = next;
    },
    above: (print) => (isOver ? print() : above(print)),
    end,
  };
}
