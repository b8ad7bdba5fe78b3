// Setting up the page: its two tables, the tabs between them, and the overview that filters them.

const tables = {};

const labelStrings = (label) => Object.values(report.labels[label]);
const textStrings = (marked) => marked.filter(Boolean).map(({ text }) => report.texts[text]);

function showView(name) {
  for (const view of all(".view")) view.hidden = view.id !== name;
  for (const tab of all("[role=tab]")) tab.setAttribute("aria-selected", tab.value === name);
  setTabStop(all("[role=tab]"), one("[aria-selected=true]"));
  tables[name]?.showEvidence();
}

function makeDocumentTable() {
  const pairs = new Map(report.pairs.map((pair) => [String(pair.labels), pair]));
  const showPair = (pair) => {
    showView("pairs");
    tables.pairs.reveal(pair);
  };
  const scoreName = report.passages ? "copied_share" : "highest_similarity";
  return new Table(one("#documents"), report.documents, {
    cells: (row) => [
      labelCell(report.labels[row.label], row.note),
      element("td", "", statusElement(row.status)),
      scoreCell(row.score),
    ],
    sortKeys: (row) => ({
      id: report.labels[row.label].id,
      status: report.status_names[row.status],
      score: row.score ?? -1,
    }),
    ids: (row) => [report.labels[row.label].id],
    strings: (row) => [
      ...labelStrings(row.label),
      ...(row.sources ?? []).map((source) => report.labels[source.label].id),
      ...textStrings([row.text]),
    ],
    record: (row) => ({
      id: report.labels[row.label].id,
      status: report.status_names[row.status],
      [scoreName]: row.score,
      sources: row.status === "not-checked" ? null : row.source_count,
      note: row.note,
      start: report.labels[row.label].start,
      metadata: report.labels[row.label].metadata,
    }),
    showEvidence: (row) =>
      showDocument(row, (source) => pairs.get(String([row.label, source.label])), showPair),
  });
}

function makePairTable() {
  // Texts that share a passage may be unlike otherwise, so their differences say less.
  let marking = report.passages ? "shared" : "differences";
  for (const button of all("#marking button")) {
    button.addEventListener("click", () => {
      marking = button.value;
      tables.pairs.showEvidence();
    });
  }
  const labelsOf = (row) => row.labels.map((label) => report.labels[label]);
  return new Table(one("#pairs"), report.pairs, {
    cells: (row) => [...labelsOf(row).map((label) => labelCell(label)), scoreCell(row.score)],
    sortKeys: (row) => ({ a: labelsOf(row)[0].id, b: labelsOf(row)[1].id, score: row.score }),
    ids: (row) => labelsOf(row).map((label) => label.id),
    strings: (row) => [
      ...row.labels.flatMap(labelStrings),
      ...textStrings([row.shared, row.differences].flat()),
    ],
    record: (row) => {
      const [a, b] = labelsOf(row);
      return {
        a: a.id,
        b: b.id,
        [report.passages ? "coverage" : "similarity"]: row.score,
        start_a: a.start,
        start_b: b.start,
        metadata_a: a.metadata,
        metadata_b: b.metadata,
      };
    },
    showEvidence: (row) => showPairTexts(row, marking),
  });
}

function setUpOverview() {
  for (const list of all("[data-filters]")) {
    const { filters: name, key } = list.dataset;
    for (const button of all("button", list)) {
      button.addEventListener("click", () => {
        showView(name);
        tables[name].toggleFilter(key, button);
        if (isNarrow()) one(`#${name}`).scrollIntoView();
      });
    }
  }
  for (const id of all("#clusters bdi")) id.replaceWith(idElement(id.textContent));
}

function setUpTheme() {
  one("#theme").addEventListener("click", () => {
    const isDark = getComputedStyle(document.documentElement).colorScheme === "dark";
    document.documentElement.dataset.theme = isDark ? "light" : "dark";
  });
}

setUpTheme();
setUpOverview();
for (const list of all("[data-filters], .list thead, #sources, #marking")) {
  setUpArrowKeys(list, "button");
}
if (report.documents.length) {
  tables.documents = makeDocumentTable();
  setUpArrowKeys(one("[role=tablist]"), "button", (tab) => showView(tab.value));
  for (const tab of all("[role=tab]")) tab.addEventListener("click", () => showView(tab.value));
}
if (report.pairs.length) tables.pairs = makePairTable();
