import { useEffect, useState } from "react";
import { attempt } from "../state/feedback";

/** What `ask` answers for `key`, once it has. `ask` must be the same function on every render. */
export function useAnswer<Key, Answer>(ask: (key: Key) => Promise<Answer>, key: Key) {
  const [known, setKnown] = useState<{ key: Key; answer: Answer }>();
  useEffect(() => {
    let isWanted = true;
    attempt(() => ask(key).then((answer) => isWanted && setKnown({ key, answer })));
    return () => {
      isWanted = false;
    };
  }, [ask, key]);
  return known?.key === key ? known?.answer : undefined;
}
