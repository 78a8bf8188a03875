export type Queue = <T>(job: () => Promise<T> | T) => Promise<T>;

/** Runs jobs one at a time, in the order given. A failed job does not stop the next. */
export function createQueue(): Queue {
  let last: Promise<unknown> = Promise.resolve();
  return (job) => {
    const result = last.then(job);
    last = result.catch(() => undefined);
    return result;
  };
}
