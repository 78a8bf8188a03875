/** Commands in running text. One that is not listed is dropped, and the text of its arguments stays. */
import { each, type Handlers, type Reader } from "./state.js";
import { plain } from "./stream.js";
import { PARAGRAPH } from "./tokens.js";

/** Drops the command with its star, its options and `count` arguments. */
function skip({ stream }: Reader, count: number): void {
  if (stream.peek() === "*") stream.next();
  for (let i = 0; i < count; i++) {
    while (stream.optional());
    stream.argument();
  }
}

const dropping = (count: number, names: string): Handlers => each(names, (reader) => skip(reader, count));
const writing = (texts: Record<string, string>): Handlers =>
  Object.fromEntries(Object.entries(texts).map(([name, text]) => [`\\${name}`, (reader) => reader.write(text)]));

const ACCENTS = {
  "'": "\u0301",
  "`": "\u0300",
  "^": "\u0302",
  '"': "\u0308",
  "~": "\u0303",
  "=": "\u0304",
  ".": "\u0307",
  c: "\u0327",
  v: "\u030c",
  u: "\u0306",
  H: "\u030b",
  r: "\u030a",
  k: "\u0328",
};

/** These apply in mathematics too. */
export const EVERYWHERE: Handlers = {
  ...dropping(0, "nonumber notag xspace protect relax expandafter noexpand global long unskip ignorespaces"),
  ...dropping(1, "label index vspace hspace color phantom vphantom hphantom"),
  "\\textcolor": (reader) => skip(reader, 1),
  "\\ensuremath"({ stream, math }) {
    const tokens = stream.argument();
    stream.push(math ? tokens : ["$", ...tokens, "$"]);
  },
  "\\texorpdfstring"({ stream }) {
    const [tex] = [stream.argument(), stream.argument()];
    stream.push(tex);
  },
};

export const PROSE: Handlers = {
  ...dropping(
    1,
    `author authors Author affil affiliation affiliations altaffiliation altaffilmark address institute institution email emailAdd ead orcid thanks date
    keywords pacs homepage correspondingauthor corrauthor shorttitle shortauthors titlerunning authorrunning icmltitlerunning icmlkeywords runningtitle
    runningauthor aistatsauthor aistatsaddress printAffiliationsAndNotice received revised accepted published preprint slugcomment ccsdesc titlenote
    authornote tnoteref subtitle IEEEcompsocitemizethanks bibliography bibliographystyle addbibresource nocite includegraphics includepdf includestandalone
    graphicspath caption pagestyle thispagestyle pagenumbering hypersetup lstset tikzset captionsetup setcitestyle theoremstyle newcounter stepcounter
    refstepcounter newlength linespread enlargethispage markright todo marginpar typeout message lstinputlisting href foreignlanguage selectlanguage
    colorbox scalebox raisebox rotatebox parbox hyperlink hypertarget fontfamily includeonly`,
  ),
  ...dropping(
    2,
    `setlength addtolength setcounter addtocounter numberwithin counterwithin markboth altaffiltext icmlauthor icmlaffiliation icmlcorrespondingauthor
    captionof fontsize rule resizebox newtheorem addtocontents`,
  ),
  ...dropping(3, "addcontentsline definecolor"),
  ...each("hyperref linebreak pagebreak printbibliography footnotemark", ({ stream }) => stream.optional()),
  "\\twocolumn"({ stream }) {
    if (stream.accept("[")) stream.push(stream.until("]", true) ?? []);
  },
  ...each("vskip hskip kern", ({ stream }) => {
    stream.skipSpaces();
    if (/^-?[\d.]+[a-z]{0,2}$/.test(stream.peek() ?? "")) stream.next();
  }),
  ...dropping(1, "cite citep parencite autocite footcite supercite citeyear citeyearpar"),
  // Without these the sentence would have a hole, so the key stands in.
  ...each(
    "citet Citet citealt citealp citeauthor textcite newcite ref eqref autoref cref Cref pageref nameref",
    (reader) => {
      skip(reader, 0);
      while (reader.stream.optional());
      reader.write(`[${plain(reader.stream.argument())}]`);
    },
  ),
  ...each("footnote footnotetext", ({ stream, capture }) => {
    stream.optional();
    const tokens = stream.argument();
    if (!capture) stream.push([" ", "(", ...tokens, ")"]);
  }),
  "\\item"(reader) {
    reader.write("\n- ");
    reader.stream.push([...(reader.stream.optional() ?? []), " "]);
  },
  "\\\\"(reader) {
    skip(reader, 0);
    reader.stream.optional();
    reader.write("\n");
  },
  ...Object.fromEntries(
    Object.entries(ACCENTS).map(([name, mark]) => [
      `\\${name}`,
      (reader: Reader) => {
        const letter = reader.render(reader.stream.argument()).replace("ı", "i");
        reader.write(letter ? (letter + mark).normalize() : name);
      },
    ]),
  ),
  ...writing(Object.fromEntries([..."&%$#_{}"].map((character) => [character, character]))),
  ...writing(
    Object.fromEntries(
      [" ", "\n", "\t", ",", ";", ":", "quad", "qquad", "space", "enspace", "hfill"].map((name) => [name, " "]),
    ),
  ),
  ...writing({
    par: PARAGRAPH,
    newline: "\n",
    ldots: "…",
    dots: "…",
    textendash: "–",
    textemdash: "—",
    textbackslash: "\\",
    textasciitilde: "~",
    slash: "/",
  }),
  ...writing({
    LaTeX: "LaTeX",
    TeX: "TeX",
    S: "§",
    ss: "ß",
    o: "ø",
    O: "Ø",
    l: "ł",
    L: "Ł",
    ae: "æ",
    aa: "å",
    AA: "Å",
    i: "ı",
    textdegree: "°",
  }),
};
