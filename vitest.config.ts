import { defineConfig } from "vitest/config";

const shared = { pool: "forks", testTimeout: 120_000, hookTimeout: 120_000, setupFiles: ["test/support/setup.ts"] };

export default defineConfig({
  test: {
    projects: [
      { test: { ...shared, name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/real/**"] } },
      // These need Python, the Hugging Face hub and the npm registry.
      {
        test: { ...shared, name: "real", include: ["test/real/*.test.ts"], testTimeout: 600_000, hookTimeout: 600_000 },
      },
    ],
  },
});
