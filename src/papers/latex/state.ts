/** What reading a document has found so far, and what a command's handler can do. */
import type { PaperFiles } from "../files.js";
import type { Budget, Stream } from "./stream.js";
import type { Token } from "./tokens.js";

export interface Macro {
  parameters: number;
  /** The first parameter's default, which makes it optional. */
  fallback?: Token[];
  /** For `\def`: the token that ends each parameter, if any. Entry 0 comes before the first. */
  delimiters?: (Token | undefined)[];
  body: Token[];
}

/** A heading and its text. Level 0 is a chapter, and 1 a section. The first part has no heading. */
export interface Part {
  level: number;
  title: string;
  appendix: boolean;
  text: string[];
}

export interface Document {
  main: string;
  /** Undefined if the document names none. */
  documentClass?: string;
  title?: Token[];
  hasBody: boolean;
  hasAbstract: boolean;
  appendix: boolean;
  parts: Part[];
  included: Set<string>;
  warnings: Set<string>;
}

export interface Shared {
  files: PaperFiles;
  budget: Budget;
  document: Document;
  macros: Map<Token, Macro>;
  /** Conditionals, booleans and toggles by their bare name. */
  flags: Map<string, boolean>;
  /** From `\input@path`. */
  searchPath: string[];
  /** The folder that `\import` gave each file. */
  importFolders: Map<string, string>;
}

export interface Reader extends Shared {
  stream: Stream;
  /** Set while reading a heading or a name, whose text goes here instead of into the document. */
  capture?: string[];
  /** What is open and hides its text: environments, and `preamble`. */
  hidden: string[];
  /** What closes the mathematics that is open. */
  math?: string;
  write(text: string): void;
  /** The text of these tokens, on one line. */
  render(tokens: readonly Token[]): string;
  /** Reads tokens for their definitions alone, into tables of their own. */
  definitionsOf(tokens: readonly Token[]): Pick<Shared, "macros" | "flags">;
}

export type Handlers = Record<Token, (reader: Reader, command: Token) => void>;

/** The same handler for each command in a list of bare names. */
export function each(names: string, handler: Handlers[string]): Handlers {
  return Object.fromEntries(
    names
      .trim()
      .split(/\s+/)
      .map((name) => [`\\${name}`, handler]),
  );
}
