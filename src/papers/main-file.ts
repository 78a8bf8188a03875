/** Chooses the paper among the documents of a folder, which often holds letters, supplements and figures too. */
import { posix } from "node:path";
import { InputError } from "../common/errors.js";
import { sum } from "../common/numbers.js";
import type { PaperFiles } from "./files.js";
import { type Interpreted, interpret } from "./latex/interpret.js";
import { type Budget, TooComplex } from "./latex/stream.js";

const OTHER_CLASS = /^(standalone|subfiles|beamer|.*letter|scrlttr2|.*poster)$/;
const OTHER_NAME =
  /(^|[^a-z])(supp(l\w*)?|si|appendi\w+|response|rebuttal|reply|cover\w*|template|sample|slides|poster|old|diff|backup)([^a-z]|$)/i;
const OTHER_TITLE =
  /^(supplement|supporting information|(online )?appendix|(authors?'? )?(response|reply)|rebuttal|summary of changes|cover letter|formatting instructions)/i;
const MAIN_NAME = /^(main|ms|paper|manuscript|article)$|arxiv/i;

/** The files that arXiv's own notes name as the top. */
function declared(files: PaperFiles): string[] {
  const notes = files.paths
    .filter((path) => /^00README/.test(path))
    .map(files.text)
    .join("\n");
  const named = [
    ...notes.matchAll(/^(\S+)[ \t]+toplevelfile/gm),
    ...notes.matchAll(/\{(?=[^{}]{0,200}"toplevel")[^{}]{0,200}"filename"\s*:\s*"([^"]+)"/g),
  ];
  return named.map(([, path]) => path);
}

function weigh(document: Interpreted, files: PaperFiles, tops: readonly string[]): number {
  const { main, title, parts, documentClass = "" } = document;
  const stem = main.replace(/\.[^./]+$/, "");
  const factors: [boolean, number][] = [
    [tops.includes(main), 100],
    [document.hasBody, 100],
    [title !== "", 2],
    [document.hasAbstract, 2],
    [files.find([`${stem}.bbl`]) !== undefined, 2],
    [MAIN_NAME.test(posix.basename(stem)), 1.5],
    [OTHER_CLASS.test(documentClass), 0.01],
    [OTHER_NAME.test(stem), 0.1],
    [OTHER_TITLE.test(title), 0.05],
  ];
  const length = sum(parts.flatMap(({ text }) => text.map((piece) => piece.trim().length)));
  return factors.reduce((weight, [applies, factor]) => (applies ? weight * factor : weight), length);
}

export function readMain(files: PaperFiles, name: string, budget: Budget): Interpreted {
  const sources = files.paths.filter((path) => /\.(tex|ltx|latex)$/i.test(path));
  if (sources.length === 0) throw new InputError(`${name} has no LaTeX source: there is no .tex file in it.`);
  const isRoot = (path: string) => /\\document(class|style)|\\begin\s*\{document\}/.test(files.text(path));
  const [documents, included] = [[] as Interpreted[], new Set<string>()];
  const tooComplex: string[] = [];
  // The likely roots go first, so that most other files are known to be their parts before they would be read.
  for (const path of [...sources.filter(isRoot), ...sources.filter((one) => !isRoot(one))]) {
    const mayBeRoot =
      isRoot(path) ||
      (!included.has(path) &&
        (!documents.some(({ hasBody }) => hasBody) || /\\(input|include|import)\b/.test(files.text(path))));
    if (!mayBeRoot) continue;
    // Half of what is left, so that one runaway document does not starve the others.
    const share = { left: sources.length > 1 ? budget.left / 2 : budget.left };
    budget.left -= share.left;
    try {
      const document = interpret(files, path, share);
      documents.push(document);
      for (const part of document.included) included.add(part);
    } catch (error) {
      if (!(error instanceof TooComplex) || sources.length === 1) throw error;
      tooComplex.push(path);
    }
    budget.left += Math.max(0, share.left);
  }
  const whole = documents.filter(({ main }) => !included.has(main));
  const tops = declared(files);
  const [best] = (whole.length > 0 ? whole : documents)
    .map((document) => ({ document, weight: weigh(document, files, tops) }))
    .sort((a, b) => b.weight - a.weight);
  const problem = `${tooComplex[0]} could not be read: it is too large, or its macros and includes multiply without end.`;
  if (tooComplex.length > 0 && !best?.document.hasBody) throw new InputError(problem);
  if (tooComplex.length > 0) best.document.warnings.add(problem);
  return best.document;
}
