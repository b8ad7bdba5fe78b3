// A table of documents or of pairs, with its filters, its order and its chosen row.

const ROWS_AT_ONCE = 200;
const collator = new Intl.Collator(undefined, { numeric: true });
const isNarrow = () => matchMedia("(max-width: 900px)").matches;

class Table {
  /**
   * `view` is the element that holds the table and its evidence. `kind` has the functions that
   * differ between tables: `cells`, `sortKeys`, `ids` and `strings` (to search), `record` (for the
   * CSV file) and `showEvidence`. Each of them takes a row.
   */
  constructor(view, rows, kind) {
    Object.assign(this, { view, rows, kind });
    this.body = one(".list tbody", view);
    this.evidence = one(".evidence", view);
    this.sorted = rows;
    // For "bin" and "cluster", this has the pressed button, if there is one.
    this.pressed = new Map();
    this.listen();
    this.filter();
  }

  listen() {
    const on = (selector, type, listener) => {
      for (const each of all(selector, this.view)) each.addEventListener(type, listener);
    };
    const rowOf = (tr) => this.passing[tr.sectionRowIndex];
    const open = (event) => {
      this.choose(rowOf(event.target.closest("tr")));
      if (isNarrow()) this.goToEvidence();
    };
    setUpArrowKeys(this.body, "tr", (tr) => this.choose(rowOf(tr)));
    on(".list tbody", "click", open);
    on(".list tbody", "keydown", (event) => event.key === "Enter" && open(event));
    on(".list th", "click", (event) => this.sortBy(event.currentTarget));
    on("input", "input", () => this.filter());
    on(".clear", "click", () => this.clearFilters());
    on(".back", "click", () => one("[aria-current]", this.body).focus());
    on(".csv", "click", () => downloadCsv(`${this.view.id}.csv`, this.passing.map(this.kind.record)));
    on(".more", "click", () => this.draw(this.body.rows.length + 5 * ROWS_AT_ONCE));
    on(".print-evidence", "click", () => window.print());
    on(".print-list", "click", () => {
      this.draw(this.passing.length);
      this.view.classList.add("printing-list");
      window.print();
    });
    window.addEventListener("afterprint", () => this.view.classList.remove("printing-list"));
  }

  /** Keeps only the rows whose `key` has the button's value, or stops if the button was pressed. */
  toggleFilter(key, button) {
    const before = this.pressed.get(key);
    before?.setAttribute("aria-pressed", false);
    this.pressed.delete(key);
    if (before !== button) {
      button.setAttribute("aria-pressed", true);
      this.pressed.set(key, button);
    }
    this.filter();
  }

  clearFilters(chosen) {
    for (const input of all("input", this.view)) input.value = "";
    setPressed(this.pressed.values(), null);
    this.pressed.clear();
    this.filter(chosen);
  }

  sortBy(header) {
    const key = header.dataset.key;
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : key !== "score";
    one("th[aria-sort]", this.view).removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const valueOf = (row) => this.kind.sortKeys(row)[key];
    const order = key === "score" ? (x, y) => x - y : collator.compare;
    this.sorted = this.rows.toSorted((x, y) => (ascending ? 1 : -1) * order(valueOf(x), valueOf(y)));
    this.filter();
  }

  /** Applies the filters and goes back to the top, so that the evidence is for a row in sight. */
  filter(chosen) {
    this.search = new Search(one(".filter", this.view).value);
    const least = Number(one(".least", this.view).value) / 100;
    this.passing = this.sorted.filter(
      (row) =>
        (row.score ?? 0) >= least - 1e-9 &&
        [...this.pressed].every(([key, button]) => row[key] === Number(button.value)) &&
        this.search.isFoundIn(this.kind.strings(row)),
    );
    const ranks = new Map(this.passing.map((row) => [row, this.search.rank(this.kind.ids(row))]));
    this.passing.sort((x, y) => ranks.get(x) - ranks.get(y));
    this.chosen = chosen ?? this.passing[0];
    this.draw(Math.max(ROWS_AT_ONCE, this.passing.indexOf(this.chosen) + 1));
    one(".list .scroll", this.view).scrollTop = 0;
  }

  draw(limit) {
    const shown = this.passing.slice(0, limit);
    this.body.replaceChildren(...shown.map((row) => element("tr", "", ...this.kind.cells(row))));
    const isFiltered = this.passing.length < this.rows.length;
    one(".count", this.view).textContent =
      `Showing ${formatNumber(shown.length)} of ${formatNumber(this.passing.length)}` +
      (isFiltered ? `, filtered from ${formatNumber(this.rows.length)}` : "");
    one(".filters", this.view).textContent = this.describeFilters();
    one(".more", this.view).hidden = shown.length === this.passing.length;
    one(".csv", this.view).disabled = !shown.length;
    this.choose(this.chosen);
  }

  describeFilters() {
    const names = [...this.pressed.values()].map((button) => button.dataset.name);
    const least = one(".least", this.view).value;
    if (Number(least)) names.push(`at least ${least}%`);
    if (this.search.patterns.length) names.push(`the search for ${this.search.typed}`);
    if (!names.length) return "";
    let said = `${this.passing.length ? "Filtered by" : "No row passes"}: ${names.join("; ")}.`;
    // A bar of the histogram may count rows that the page does not hold.
    const bar = this.pressed.get("bin");
    const held = bar && this.rows.filter((row) => row.bin === Number(bar.value)).length;
    const counted = bar && Number(bar.dataset.count);
    if (held < counted) said += ` The page holds ${formatNumber(held)} of the ${formatNumber(counted)} in that range.`;
    return said;
  }

  choose(row) {
    this.chosen = row;
    const tr = this.body.rows[this.passing.indexOf(row)];
    one("[aria-current]", this.body)?.removeAttribute("aria-current");
    tr?.setAttribute("aria-current", "true");
    setTabStop(this.body.rows, tr);
    this.view.classList.toggle("nothing-chosen", !row);
    this.showEvidence();
  }

  showEvidence() {
    if (!this.chosen) return;
    this.kind.showEvidence(this.chosen);
    if (!this.view.hidden) this.search.highlightIn(this.view);
  }

  /** Chooses a row that the filters may be hiding, and moves to its evidence. */
  reveal(row) {
    this.clearFilters(row);
    one("[aria-current]", this.body).scrollIntoView({ block: "nearest" });
    this.goToEvidence();
  }

  goToEvidence() {
    this.evidence.focus({ preventScroll: true });
    this.evidence.scrollIntoView({ block: isNarrow() ? "start" : "nearest" });
  }
}
