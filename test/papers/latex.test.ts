import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { InputError } from "../../src/common/errors.js";
import { createFiles } from "../../src/papers/files.js";
import { readFiles } from "../../src/papers/read.js";

const tex = String.raw;
const paper = (body, preamble = "") =>
  tex`\documentclass{article}${preamble}\title{T}\begin{document}${body}\end{document}`;
function read(files) {
  const entries = Object.entries(typeof files === "string" ? { "main.tex": files } : files).map(([path, text]) => [
    path,
    { size: () => text.length, read: () => Buffer.from(text) },
  ]);
  return readFiles(createFiles(new Map(entries)), "the test");
}
const textOf = (files) =>
  read(files)
    .sections.map(({ text }) => text)
    .join("|");

test("sections are the top-level ones, after the abstract, with appendices flagged", () => {
  const body = tex`\maketitle\section[Short]{One\label{a}\footnote{no}} a \subsection{Inner} b \section*{} c \appendix\section*{Two \& $x^2$} d`;
  expect(
    read(
      tex`\documentclass{x}\title{\Large On \name\\ Clips\thanks{no}}\def\name{Caf\'e}\author{no}\begin{abstract}Brief.\end{abstract}\begin{document}${body}\end{document}`,
    ),
  ).toEqual({
    main: "main.tex",
    title: "On Café Clips",
    warnings: [],
    sections: [
      { title: "", text: "Brief.", appendix: false },
      { title: "One", text: "a\n\nInner\nb c", appendix: false },
      { title: "Two & $x^2$", text: "d", appendix: true },
    ],
  });
  expect(read(paper(tex`\chapter{A} a \section{B} b`)).sections).toMatchObject([{ title: "A", text: "a\n\nB\nb" }]);
});

test.each([
  ["a letter with no sections", "Dear reader.", "Dear reader."],
  ["a title block over two columns", "\\twocolumn[a\n\nb] c", "a\n\nb c"],
  ["comments", "a 5\\% b % no\n% \\end{document}\nc", "a 5% b c"],
  ["lists", tex`\begin{itemize}[x]\item a \item[b:] c\end{itemize}`, "- a\n- b: c"],
  [
    "mathematics",
    tex`\newcommand{\n}[1]{\lVert#1\rVert}$\n{x}$ \begin{align}a&=\frac{1}{2}\label{x}\end{align}`,
    "$\\lVert x\\rVert$\n\\begin{align}a&=\\frac{1}{2}\\end{align}",
  ],
  [
    "floats and the bibliography",
    tex`a\begin{figure*}no\begin{tabular}{l}no\end{tabular}no\end{figure*} b~\cite[p.~2]{no}.\begin{thebibliography}{9}no\end{thebibliography}`,
    "a b.",
  ],
  [
    "a figure behind a macro",
    tex`\def\bfig{\begin{figure}}\newenvironment{fig}{\bfig}{\end{figure}}a\begin{fig}no\end{fig} b`,
    "a b",
  ],
  ["optional and delimited parameters", tex`\newcommand\x[2][d]{#1#2}\def\y(#1){<#1>}\x{a}\x[b]c \y(e)`, "dabc <e>"],
  ["a macro that wraps its old self", tex`\let\old\emph\renewcommand{\emph}[1]{\old{#1!}}\emph{a}`, "a!"],
  ["iffalse", tex`a\iffalse no \ifx\a\b no\else no\fi \ifthenelse{x}{no}{no} $\iff$ \else b\fi\if0 no\fi{}c`, "a bc"],
  ["new conditionals", tex`\newif\iflong\longtrue\iflong a\else no\fi\longfalse\iflong{no}\fi\ifnum1>2 no\fi`, "a"],
  [
    "ifthenelse",
    tex`\newboolean{b}\setboolean{b}{true}\ifthenelse{\boolean{b}}{a}{no no}\ifthenelse{\equal{x}{y}}{no no}{b} c`,
    "ab c",
  ],
  [
    "verbatim text",
    "\\verb|%}| \\url{a%20b}\\begin{verbatim}\\section{x} % {\\end{verbatim}\\begin{comment}no\\end{comment}",
    "%} a%20b\n\n\\section{x} % {",
  ],
  ["names that objects have", tex`\constructor\begin{constructor}a\end{constructor} toString`, "a\ntoString"],
])("%s", (_, body, expected) => expect(textOf(paper(body))).toBe(expected));

test.each([
  ["Latin-1", Buffer.from(paper("é\n\nb"), "latin1")],
  ["a byte-order mark and CRLF", `\ufeff${paper("é%\r\n\r\nb")}`],
  ["CR alone", paper("é% no\r\rb")],
  ["UTF-16", Buffer.from(`\ufeff${paper("é\n\nb")}`, "utf16le")],
])("%s is read", (_, contents) => expect(textOf({ "MAIN.TEX": contents })).toBe("é\n\nb"));

describe("includes", () => {
  test.each([
    [tex`\input{s/a}`, { "s/a.tex": "yes" }],
    [tex`\input s/a.tex `, { "s/a.tex": "yes", "s/a.tex.tex": "no" }],
    [tex`\include{v1.2}\input{b.txt}`, { "v1.2.tex": "yes", "b.txt": "" }],
    [tex`\def\dir{S}\input{\dir/A}`, { "s/a.tex": "yes" }],
    [
      tex`\import{s/}{a}`,
      { "s/a.tex": tex`\subimport{t/}{b}`, "s/t/b.tex": tex`\input{c}`, "s/t/c.tex": "yes", "c.tex": "no" },
    ],
    [tex`\makeatletter\def\input@path{{x/}{s/}}\input{a}`, { "s/a.tex": "yes\\endinput no" }],
    [tex`\subfile{a}s`, { "a.tex": tex`\documentclass[main]{subfiles}no\begin{document}ye\end{document}no` }],
    [tex`\usepackage{own}\word`, { "own.sty": tex`no\newcommand{\word}{yes}` }],
  ])("%s is followed", (body, others) =>
    expect(read({ "main.tex": paper(body), ...others })).toMatchObject({ sections: [{ text: "yes" }], warnings: [] }),
  );

  test("one that is missing or circular is a warning, and an empty result an error", () => {
    expect(read({ "main.tex": paper(tex`\input{a}\input{b}`), "a.tex": tex`a\input{a}` }).warnings).toEqual([
      expect.stringMatching(/a.tex includes itself/),
      expect.stringMatching(/include b is not among/),
    ]);
    expect(() => read(paper(tex`\section{A}\input{b}`))).toThrow(/No text was found.*include b/);
  });
});

test.each([
  ["the only file", { "x.tex": "Just words." }],
  [
    "one with documentstyle",
    { "x.tex": tex`\documentstyle{a}\begin{document}a\end{document}`, "notes.tex": "many more words than that" },
  ],
  [
    "one whose preamble is included",
    { "x.tex": tex`\input{head}\begin{document}a\end{document}`, "head.tex": tex`\documentclass{a}\title{T}` },
  ],
  [
    "one that only includes",
    {
      "x.tex": tex`\input{head}\input{body}`,
      "head.tex": tex`\documentclass{a}`,
      "body.tex": tex`\begin{document}a\end{document}`,
    },
  ],
  [
    "a short file with long parts",
    { "x.tex": paper(tex`\input{b}`), "b.tex": "word ".repeat(99), "y.tex": paper("word ".repeat(50)) },
  ],
  [
    "a paper beside a longer reply",
    {
      "x.tex": paper("word"),
      "rebuttal2.tex": paper("word ".repeat(5)),
      "f.tex": paper("word word").replace("article", "standalone"),
    },
  ],
  [
    "the one that arXiv's note names",
    {
      "x.tex": paper("word"),
      "main.tex": paper("word word"),
      "00README.json": '{"sources": [{"filename": "x.tex", "usage": "toplevel"}]}',
    },
  ],
])("the main file is %s", (_, files) => expect(read(files).main).toBe("x.tex"));

describe("broken LaTeX", () => {
  test.each([
    [tex`\def\a{\a}\a`, /\\a expands without end/],
    [tex`\def\a{\b\b}\def\b{\a\a}\a`, /expands without end/],
    [tex`\def\a#1{\a{#1#1}}\a{x}`, /expands without end/],
    [tex`\label{`.repeat(30_000), /braces had no partner/],
    [tex`\begin{figure}`, /figure was not closed/],
    [tex`\iffalse`, /no \\fi/],
  ])("is a warning, and the rest is kept: %#", (fault, warning) => {
    const { sections, warnings } = read(paper(tex`${fault}\section{After} kept`));
    expect(sections.at(-1)).toMatchObject({ title: "After", text: "kept" });
    expect(warnings).toContainEqual(expect.stringMatching(warning));
  });

  test("that multiplies is refused", () => {
    const names = [..."abcdefghijklmnopqrstuvwxyz"].map((letter) => `\\m${letter}`);
    const bomb = names
      .slice(1)
      .map((name, i) => `\\def${name}{${names[i].repeat(9)}}`)
      .join("");
    expect(() => read(paper(`${bomb}\\mz`))).toThrow(/multiply without end/);
  });

  test("never crashes the reader", () => {
    const pieces =
      tex`\def \let \newcommand \newenvironment \a \b #1 ## { } [ ] $ $$ \[ \] % \\ \begin \end {document} {figure} {equation} {verbatim} {abstract}
      \section \title \input {main} {part} \import \usepackage \endinput \if \ifx \ifnum \iffalse \else \fi \newif \ifthenelse \verb \url \' \item \csname
      \endcsname \input@path \@ifstar \documentclass \abstract \footnote \ensuremath * = 1 < word é \ `.split(/\s+/);
    const source = fc
      .array(fc.constantFrom(...pieces, " ", "\n\n"), { maxLength: 60, size: "max" })
      .map((some) => some.join(""));
    fc.assert(
      fc.property(source, source, fc.boolean(), (main, part, wrapped) => {
        try {
          return (
            read({ "main.tex": wrapped ? paper(main) : main, "part.tex": part, "part.sty": part }).sections.length > 0
          );
        } catch (error) {
          if (error instanceof InputError) return true;
          throw error;
        }
      }),
      { numRuns: 3000 },
    );
  });
});
