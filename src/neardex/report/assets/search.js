// Searching the ids, metadata and texts that the page holds.

const MAX_HIGHLIGHTS = 500;
// In these scripts, spaces do not show where a word ends, so it may be found anywhere.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"];
const LETTER = `[[\\p{L}\\p{M}\\p{N}]--[${UNSPACED.map((name) => `\\p{scx=${name}}`).join("")}]]`;
const WORD_EDGE = `(?!(?<=${LETTER})${LETTER})`;

/** Some whole words and "quoted phrases", all of which a row must have, in any letter case. */
class Search {
  constructor(typed) {
    this.typed = typed.trim();
    const terms = typed.match(/["“][^"“”]*["”]?|[^\s"“”]+/g) ?? [];
    this.patterns = terms
      .map((term) => term.replace(/["“”]/g, "").trim())
      .filter(Boolean)
      .map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"))
      .map((source) => source.replace(/['‘’ʼ]/g, "['‘’ʼ]"))
      .map((source) => new RegExp(WORD_EDGE + source + WORD_EDGE, "giv"));
    // Many rows may share one long text, which should be searched only once.
    this.results = this.patterns.map(() => new Map());
  }

  isFoundIn(strings) {
    return this.patterns.every((pattern, n) =>
      strings.some((string) => {
        if (!this.results[n].has(string)) this.results[n].set(string, string.search(pattern) >= 0);
        return this.results[n].get(string);
      }),
    );
  }

  /** Ranks a row by its ids: lowest if one is just what was typed, and next if one contains that. */
  rank(ids) {
    const typed = this.typed.replace(/["“”]/g, "").toLowerCase();
    const tests = [(id) => id.toLowerCase() === typed, (id) => this.isFoundIn([id])];
    return [...tests.flatMap((test) => ids.map(test)), true].indexOf(true);
  }

  /** Returns the ranges of a text element that match. A range may cross the edge of a mark. */
  rangesIn(text) {
    const nodes = [...text.childNodes].map((node) => node.firstChild ?? node);
    const locate = (offset) => {
      let n = 0;
      while (offset > nodes[n].length) offset -= nodes[n++].length;
      return [nodes[n], offset];
    };
    return this.patterns
      .flatMap((pattern) => [...text.textContent.matchAll(pattern)].slice(0, MAX_HIGHLIGHTS))
      .sort((x, y) => x.index - y.index)
      .map((match) => {
        const range = new Range();
        range.setStart(...locate(match.index));
        range.setEnd(...locate(match.index + match[0].length));
        return range;
      });
  }

  /** Highlights what was found in a view's texts, and scrolls to it or else to the first mark. */
  highlightIn(view) {
    const found = [];
    for (const text of all(".text", view)) {
      const ranges = this.rangesIn(text);
      found.push(...ranges);
      const target = ranges[0] ?? one("mark", text);
      if (!target) continue;
      const top = target.getBoundingClientRect().top - text.getBoundingClientRect().top;
      if (top > text.clientHeight - 30) text.scrollTop = top - text.clientHeight / 3;
    }
    CSS.highlights?.set("found", new Highlight(...found));
  }
}
