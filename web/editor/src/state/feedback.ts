import { set, type Toast } from "./store";

export const tell = (message: string, tone: Toast["tone"] = "plain") =>
  set({ toast: { message, tone } });

/** Does what the user asked for, and says why if it fails. */
export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    tell(error instanceof Error ? error.message : String(error), "error");
  }
}

/** For work that nobody asked for. The top bar already says when the server is away. */
export const quietly = (work: Promise<unknown>) => work.catch(console.warn);
