/**
 * How many threads a graph gets. ggml's threads spin at a barrier after every op, so when another program takes a core
 * from one of them, all wait out its turn, and the work becomes many times slower than on fewer threads. No result
 * depends on the number of threads, which is why it may follow the machine's load.
 */
export interface ThreadChooser {
  /** For a graph of about this many operations. */
  choose(work: number): number;
  /** After a graph: its threads, the seconds that it took, and the CPU seconds that the process got meanwhile. */
  report(threads: number, seconds: number, cpuSeconds: number): void;
}

/** A thread must have about this many operations to be worth waking. */
const WORK_PER_THREAD = 2e7;
/** Shorter spans say little about the load. */
const SAMPLE_SECONDS = 0.25;
/** With less of a core than this missing, all threads are taken to have run. */
const SLACK = 0.25;
/** Fewer threads are kept for this many times as long as it took to notice, so trying again costs little. */
const PATIENCE = 20;

export function createThreadChooser(workers: number): ThreadChooser {
  let [allowed, secondsLeft] = [workers, 0];
  let sample = { seconds: 0, missing: 0, threads: 0 };
  return {
    choose: (work) => Math.max(1, Math.min(allowed, Math.floor(work / WORK_PER_THREAD))),
    report(threads, seconds, cpuSeconds) {
      secondsLeft -= seconds;
      if (secondsLeft <= 0) allowed = workers;
      if (threads === 1) return;
      sample.seconds += seconds;
      sample.missing += threads * seconds - cpuSeconds;
      sample.threads = Math.max(sample.threads, threads);
      if (sample.seconds < SAMPLE_SECONDS) return;
      const coresMissing = sample.missing / sample.seconds;
      if (coresMissing > SLACK) {
        allowed = Math.max(1, sample.threads - Math.ceil(coresMissing));
        secondsLeft = Math.min(60, PATIENCE * sample.seconds);
      }
      sample = { seconds: 0, missing: 0, threads: 0 };
    },
  };
}
