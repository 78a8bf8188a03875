import type { Command } from "commander";
import { print } from "./output.js";

async function readCommand(source: string, _flags: unknown, command: Command): Promise<void> {
  const { readPaper } = await import("../papers/read.js");
  const paper = await readPaper(source);
  print(command, paper, () => {
    const sections = paper.sections.map(({ title, text, appendix }) =>
      title ? `## ${title}${appendix ? " (appendix)" : ""}\n\n${text}` : text,
    );
    return [
      `# ${paper.title || paper.main}`,
      ...sections,
      ...paper.warnings.map((warning) => `warning: ${warning}`),
    ].join("\n\n");
  });
}

export function addPapers(program: Command): void {
  program
    .command("papers")
    .description("work with the LaTeX sources of papers")
    .command("read")
    .description("print a paper's title and sections as plain text")
    .argument("<source>", "a folder, a .tex file, an archive, or an arXiv id or URL")
    .action(readCommand);
}
