// A layer may import only those before it. docs/architecture.md describes them.
const LAYERS = [
  "common",
  "text",
  "data",
  "papers",
  "episode",
  "run",
  "tensor",
  "model",
  "engine",
  "chat",
  "rl",
  "gyms",
  "api",
  "cli",
];
const rule = (name, from, to) => ({ name, severity: "error", from, to });

module.exports = {
  forbidden: [
    ...LAYERS.slice(0, -1).map((layer, i) =>
      rule(
        `${layer}-imports-a-later-layer`,
        { path: `^src/${layer}/` },
        { path: `^src/((${LAYERS.slice(i + 1).join("|")})/|index)` },
      ),
    ),
    rule("folder-is-no-layer", { path: "^src/[^/]+/", pathNot: `^src/(${LAYERS.join("|")})/` }, {}),
    rule("tensor-knows-of-language-models", { path: "^src/tensor/" }, { path: "^src/(text|data|papers|episode|run)/" }),
    rule("gym-imports-tensor-or-model", { path: "^src/gyms/" }, { path: "^src/(tensor|model)/" }),
    rule("gym-imports-another", { path: "^src/gyms/([^/]+)/" }, { path: "^src/gyms/[^/]+/", pathNot: "^src/gyms/$1/" }),
    rule("unresolved", {}, { couldNotResolve: true }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
