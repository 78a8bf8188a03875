/** A paper's LaTeX source as a title and sections of plain text. */
import { realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { InputError } from "../common/errors.js";
import { archiveFiles, isArchive, MAX_ARCHIVE_BYTES, tooLarge } from "./archive.js";
import { arxivFiles, arxivId } from "./arxiv.js";
import { folderFiles, type PaperFiles, readBytes } from "./files.js";
import { interpret } from "./latex/interpret.js";
import type { Part } from "./latex/state.js";
import { readMain } from "./main-file.js";

export interface Section {
  /** Empty for the text before the first heading. */
  title: string;
  text: string;
  appendix: boolean;
}

export interface Paper {
  /** The main file's path within the source. */
  main: string;
  title: string;
  sections: Section[];
  warnings: string[];
}

/** In tokens. A long paper takes a fiftieth of it. */
const BUDGET = 20e6;
const MAX_WARNINGS = 100;

function tidy(text: string): string {
  const lines = text.split("\n").map((line) =>
    line
      .replace(/[ \t]+/g, " ")
      .replace(/ (?=[.,;](\s|$))/g, "")
      .trim(),
  );
  return lines
    .join("\n")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
}

/** The top level is that of chapters if there are any. Lower headings become lines of the text. */
function toSections(parts: readonly Part[]): Section[] {
  const top = parts.some(({ level }) => level === 0) ? 0 : 1;
  const sections: Section[] = [];
  for (const { level, title, appendix, text } of parts) {
    if (level <= top) sections.push({ title, text: text.join(""), appendix });
    else sections[sections.length - 1].text += `\n\n${title}\n${text.join("").trimStart()}`;
  }
  return sections
    .map((section) => ({ ...section, text: tidy(section.text) }))
    .filter(({ title, text }) => title || text);
}

/** Without `main`, the main file is chosen. `name` is for messages. */
export function readFiles(files: PaperFiles, name: string, main?: string): Paper {
  const budget = { left: BUDGET };
  const document = main === undefined ? readMain(files, name, budget) : interpret(files, main, budget);
  const [sections, warnings] = [toSections(document.parts), [...document.warnings].slice(0, MAX_WARNINGS)];
  if (sections.every(({ text }) => text === ""))
    throw new InputError([`No text was found in ${document.main} of ${name}.`, ...warnings.slice(0, 3)].join(" "));
  if (!document.hasBody)
    warnings.push(`${document.main} has no \\begin{document}, so it may be only a part of the paper.`);
  if (!document.title) warnings.push("No title was found.");
  return { main: document.main, title: document.title, sections, warnings };
}

/** `source` is a folder, a .tex file, an archive, or an arXiv id or URL. */
export async function readPaper(source: string): Promise<Paper> {
  const stats = statSync(source, { throwIfNoEntry: false });
  const id = stats ? undefined : arxivId(source);
  if (id) return readFiles(await arxivFiles(id), id);
  if (!stats) throw new InputError(`${source} is no file or folder here, and no arXiv id or URL.`);
  if (stats.isDirectory()) return readFiles(folderFiles(source), source);
  if (!stats.isFile()) throw new InputError(`${source} is not a plain file.`);
  if (stats.size > MAX_ARCHIVE_BYTES) throw tooLarge(source);
  const bytes = readBytes(source);
  if (isArchive(bytes) || /\.pdf$/i.test(source)) return readFiles(archiveFiles(bytes, source), source);
  if (!/\.(tex|ltx|latex)$/i.test(source))
    throw new InputError(`${source} is neither a .tex file nor an archive (.tar.gz, .zip, .gz).`);
  const real = realpathSync(source);
  return readFiles(folderFiles(dirname(real), true), source, basename(real));
}
