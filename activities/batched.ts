import DataLoader from 'dataloader';

const GATHER_MS = 100;

/**
 * Answers many callers with one read. A read starts only after each of its callers has asked, so no answer is older
 * than its question; those who ask while one is under way share the next.
 */
export function batched<Key, Value>(
  read: (keys: readonly Key[]) => Promise<(Value | Error)[]>,
  gatherMs = GATHER_MS,
): (key: Key) => Promise<Value> {
  let previous: Promise<unknown> = Promise.resolve();
  const loader = new DataLoader<Key, Value>(
    (keys) => {
      const reading = read(keys);
      previous = reading.catch(() => {});
      return reading;
    },
    { cache: false, batchScheduleFn: (dispatch) => void previous.then(() => setTimeout(dispatch, gatherMs)) },
  );
  return (key) => loader.load(key);
}
