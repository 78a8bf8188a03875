/** The title, headings and environments. */
import { currentFile } from "./includes.js";
import { expand } from "./macros.js";
import { each, type Handlers, type Reader } from "./state.js";
import { plain } from "./stream.js";
import { PARAGRAPH } from "./tokens.js";

const LEVELS = ["\\chapter", "\\section", "\\subsection", "\\subsubsection", "\\paragraph", "\\subparagraph"];
const DROPPED =
  /^((wrap|sideways|sub|SC|teaser|margin|floating)?(figure|table)|(long|deluxe|splitdeluxe|plano|super|x)?tab(le|ular[xy]?|u)|(tikz|ps|pgf)?picture|thebibliography|references|IEEEbiography(nophoto)?|(IEEE)?keywords?|icmlauthorlist)\*?$/;
const MATHEMATICS = /^(equation|(x|fl)?align(at)?|(IEEE)?eqnarray|gather|multline|displaymath|math|dmath)\*?$/;
/** How many arguments an environment has that are no part of its text. */
const ARGUMENTS: Record<string, number> = {
  minipage: 1,
  multicols: 1,
  "multicols*": 1,
  spacing: 1,
  adjustwidth: 2,
  list: 2,
};
const OWN = /^(document|abstract|appendi(x|ces))$/;

function heading(reader: Reader, command: string): void {
  const { stream, document, hidden } = reader;
  stream.accept("*");
  stream.optional();
  const title = reader.render(stream.argument());
  if (reader.capture || hidden.includes("preamble")) return;
  if (hidden.some((name) => name.startsWith("hide "))) return;
  if (hidden.length > 0)
    document.warnings.add(`The environment ${hidden[0]} was not closed before the heading "${title}".`);
  hidden.length = 0;
  reader.math = undefined;
  if (title) document.parts.push({ level: LEVELS.indexOf(command), title, appendix: document.appendix, text: [] });
}

/** Some classes want the abstract in the preamble. */
function abstract(reader: Reader, opens: boolean): void {
  const { document, hidden } = reader;
  document.hasAbstract = true;
  reader.write(PARAGRAPH);
  if (document.hasBody) return;
  if (opens) hidden.length = 0;
  else hidden.push("preamble");
}

function close(hidden: string[], name: string): void {
  if (hidden.includes(name)) hidden.length = hidden.lastIndexOf(name);
}

function begin(reader: Reader): void {
  const { stream, document, hidden } = reader;
  const name = plain(stream.argument());
  const macro = reader.macros.get(`\\begin{${name}}`);
  if (reader.flags.get(`hide ${name}`)) hidden.push(`hide ${name}`);
  else if (DROPPED.test(name)) hidden.push(name);
  else if (macro && !OWN.test(name)) expand(reader, `\\begin{${name}}`, macro);
  else if (reader.math) reader.write(`\\begin{${name}}`);
  else if (MATHEMATICS.test(name)) {
    reader.write(`\n\\begin{${name}}`);
    reader.math = name;
  } else if (name === "document") {
    document.hasBody = true;
    close(hidden, "preamble");
  } else if (name.toLowerCase() === "abstract") abstract(reader, true);
  else {
    document.appendix ||= /^(sub)?appendi(x|ces)$/.test(name);
    const note = stream.optional();
    for (let i = 0; i < (Object.hasOwn(ARGUMENTS, name) ? ARGUMENTS[name] : 0); i++) stream.argument();
    reader.write("\n");
    if (note && /^(theorem|lemma|definition|proposition|corollary|example|remark)/i.test(name))
      stream.push(["(", ...note, ")", " "]);
  }
}

function end(reader: Reader): void {
  const { stream, hidden } = reader;
  const name = plain(stream.argument());
  const macro = reader.macros.get(`\\end{${name}}`);
  if (name === "document") {
    // An included document ends only itself. One without a preamble of its own ends the paper, as in LaTeX.
    const file = currentFile(reader);
    const standalone =
      file && file.name !== reader.document.main && reader.files.tokens(file.name).tokens.includes("\\documentclass");
    stream.leave(standalone ? file : { kind: "file", name, floor: 0 });
  } else if (hidden.includes(`hide ${name}`)) close(hidden, `hide ${name}`);
  else if (DROPPED.test(name)) close(hidden, name);
  else if (macro && !OWN.test(name)) expand(reader, `\\end{${name}}`, macro);
  else if (reader.math) {
    reader.write(`\\end{${name}}${reader.math === name ? "\n" : ""}`);
    if (reader.math === name) reader.math = undefined;
  } else if (name.toLowerCase() === "abstract") abstract(reader, false);
  else reader.write("\n");
}

export const STRUCTURE: Handlers = {
  ...Object.fromEntries(LEVELS.map((command) => [command, heading])),
  ...each("documentclass documentstyle", ({ stream, document, hidden }) => {
    stream.optional();
    const name = plain(stream.argument());
    // Only settings, such as \pdfoutput=1, can come before the class.
    if (document.documentClass === undefined && !document.hasBody) document.parts[0].text.length = 0;
    document.documentClass ??= name;
    if (!hidden.includes("preamble")) hidden.push("preamble");
  }),
  ...each("title Title icmltitle aistatstitle mlsystitle TITLE papertitle", (reader) => {
    reader.stream.accept("*");
    reader.stream.optional();
    const tokens = reader.stream.argument();
    // It is read at the end, since its macros may be defined after it.
    if (!reader.capture && (reader.document.title === undefined || !reader.document.hasBody))
      reader.document.title = tokens;
  }),
  ...each("abstract Abstract", (reader) => {
    reader.document.hasAbstract = true;
    reader.stream.skipSpaces();
    if (reader.stream.peek() === "{")
      reader.stream.push(["\\begin", "{", "abstract", "}", ...reader.stream.argument(), "\\end", "{", "abstract", "}"]);
  }),
  ...each("appendix appendices", ({ document, hidden }) => {
    document.appendix ||= !hidden.includes("preamble");
  }),
  "\\begin": begin,
  "\\end": end,
};
