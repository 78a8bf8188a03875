import fc from "fast-check";

fc.configureGlobal({ seed: 7, numRuns: 40 });
