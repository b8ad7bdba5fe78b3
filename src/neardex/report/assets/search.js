// Searching the ids, metadata and texts that the page holds.

const MAX_HIGHLIGHTS = 500;

/** Some typed words and "quoted phrases", all of which a row must have, in any letter case. */
class Search {
  constructor(typed) {
    const terms = typed.match(/["“][^"“”]*["”]?|[^\s"“”]+/g) ?? [];
    this.patterns = terms
      .map((term) => term.replace(/["“”]/g, "").trim())
      .filter(Boolean)
      .map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"))
      .map((source) => new RegExp(source, "giu"));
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
