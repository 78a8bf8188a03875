import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { create, Header } from "tar";
import { expect, onTestFinished, test, vi } from "vitest";
import { arxivId } from "../../src/papers/arxiv.js";
import { readPaper } from "../../src/papers/read.js";
import { cliJson } from "../support/cli.js";
import { fileWith, fresh, ROOT } from "../support/files.js";

const SAMPLE = join(ROOT, "examples/paper");
const expected = await readPaper(SAMPLE);
const contents = Object.fromEntries(readdirSync(SAMPLE).map((name) => [name, readFileSync(join(SAMPLE, name))]));
const tarball = create({ cwd: SAMPLE, gzip: true, sync: true }, ["."]).read();

function tarWith(fields) {
  const header = new Header({ type: "File", size: 0, mode: 0o644, ...fields });
  header.encode();
  return Buffer.concat([header.block, Buffer.alloc(1024)]);
}

test("a folder, its main file, a tarball and a zip file give the same paper", async () => {
  expect(expected).toMatchObject({
    main: "main.tex",
    warnings: [],
    sections: ["", "Introduction", "Method", "Experiments", "Settings"].map((title) => ({ title })),
  });
  for (const source of [
    join(SAMPLE, "main.tex"),
    fileWith("2601.00001v2", tarball),
    fileWith("paper.ZIP", zipSync(contents)),
  ])
    expect(await readPaper(source)).toEqual(expected);
  expect(await cliJson(["papers", "read", SAMPLE])).toEqual(expected);
});

test("a bare gzipped file is a paper", async () => {
  expect(await readPaper(fileWith("letter.gz", gzipSync("Dear reader.")))).toMatchObject({
    main: "letter.tex",
    sections: [{ text: "Dear reader." }],
  });
});

test("nothing outside the paper's folder is read", async () => {
  const secret = fileWith("secret.tex", "hidden words");
  const folder = join(dirname(secret), "paper");
  mkdirSync(folder);
  if (process.platform !== "win32")
    for (const [name, target] of [
      ["link.tex", secret],
      ["up", dirname(secret)],
    ])
      symlinkSync(target, join(folder, name));
  const includes = ["../secret", secret, "link", "up/secret"].map((path) => `\\input{${path}}`);
  writeFileSync(join(folder, "main.tex"), `\\title{T}\\begin{document}open ${includes.join("")}\\end{document}`);
  for (const source of [folder, join(folder, "main.tex")])
    expect(await readPaper(source)).toMatchObject({ sections: [{ text: "open" }], warnings: { length: 4 } });
});

test.each([
  ["a path that climbs", () => tarWith({ path: "a/../../x.tex" }), /points outside/],
  ["an absolute path", () => tarWith({ path: "/x.tex" }), /points outside/],
  ["a link that climbs", () => tarWith({ path: "x.tex", type: "SymbolicLink", linkpath: "../y" }), /points outside/],
  ["a hard link that climbs", () => tarWith({ path: "a/x.tex", type: "Link", linkpath: "../y" }), /points outside/],
  ["a zip entry that climbs", () => zipSync({ "..\\x.tex": Buffer.from("a") }), /points outside/],
  ["too much inside", () => Buffer.concat(new Array(26).fill(gzipSync(Buffer.alloc(1e7)))), /too large/],
  [
    "too many files",
    () => zipSync(Object.fromEntries(Array.from({ length: 20_001 }, (_, i) => [i, new Uint8Array()])), { level: 0 }),
    /too large/,
  ],
  ["half its bytes", () => tarball.subarray(0, tarball.length >> 1), /damaged archive/],
  ["only a PDF", () => gzipSync("%PDF-1.5"), /no LaTeX source/],
])("an archive with %s is refused", (_, bytes, message) =>
  expect(readPaper(fileWith("paper.tar.gz", bytes()))).rejects.toThrow(message),
);

test("arXiv's ids and URLs are recognised", () => {
  const given = [
    "arXiv:2601.00001",
    "https://arxiv.org/pdf/2601.00001v2.pdf",
    "arxiv.org/abs/hep-th/9901001?x=1",
    "https://example.com/abs/2601.00001",
  ];
  expect(given.map(arxivId)).toEqual(["2601.00001", "2601.00001v2", "hep-th/9901001", undefined]);
});

test("a source is fetched once, and again only after the pause that the server asks for", async () => {
  const times = [];
  const server = createServer(({ url }, response) => {
    if (times.push(Date.now()) === 1) response.writeHead(503, { "retry-after": "4" }).end();
    else response.writeHead(url === "/e-print/2601.00001" ? 200 : 404).end(tarball);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  vi.stubEnv("ROLLCRAFT_ARXIV_URL", `http://127.0.0.1:${server.address().port}`);
  vi.stubEnv("ROLLCRAFT_CACHE", fresh());
  for (const source of ["2601.00001", "https://arxiv.org/abs/2601.00001"])
    expect(await readPaper(source)).toEqual(expected);
  await expect(readPaper("2601.99999")).rejects.toThrow(/no source for 2601.99999/);
  expect([times.length, times[1] - times[0] > 3900, times[2] - times[1] > 2900]).toEqual([3, true, true]);
});
