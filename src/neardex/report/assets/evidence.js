// The evidence beside each table: a document with its sources, or the two texts of a pair.

const LEFT_OUT = "This text is left out of the page.";

function showLabel(within, { id, metadata }) {
  one("h3", within).textContent = id;
  one(".about", within).textContent = metadata;
}

function showMessage(paragraph, message) {
  paragraph.textContent = message;
  paragraph.hidden = !message;
}

/** Shows a document. `pairWith` gives the listed pair for a source, and `showPair` opens one. */
function showDocument(row, pairWith, showPair) {
  const evidence = one("#documents .evidence");
  showLabel(evidence, report.labels[row.label]);
  one(".summary", evidence).replaceChildren(statusElement(row.status), summarizeDocument(row));
  const caution = row.status === "matched" ? "Partly checked" : report.status_names[row.status];
  showMessage(one(".note", evidence), row.note && `${caution}: ${row.note}`);

  const sources = row.sources ?? [];
  const rows = sources.map((source, n) => sourceRow(source, n + 1, pairWith(source), showPair));
  if (sources.length && sources.length < row.source_count) rows.push(otherSourcesRow(row));
  one("#sources").hidden = !rows.length;
  one("#sources tbody").replaceChildren(...rows);
  one("#sources").scrollTop = 0;
  setTabStop(all("#sources button"), one("#sources button"));

  one(".text", evidence)?.remove();
  const absent = one(".absent", evidence);
  showMessage(absent, row.text || row.status === "not-checked" ? "" : LEFT_OUT);
  if (row.text) absent.after(textElement(row.text, sourceMark));
}

function summarizeDocument({ score, source_count: count }) {
  if (!count) return score === null ? "" : "No passage of this text was found in the documents it was compared with.";
  const share = element("b", "", formatPercent(score));
  if (!report.passages) return element("span", "", "Highest similarity ", share);
  const about = report.stores_texts ? "" : "About ";
  return element("span", "", about, share, ` is shared with ${formatCount(count, "source")}`);
}

function sourceRow({ label, score, added }, number, pair, showPair) {
  const { id, start, metadata } = report.labels[label];
  const name = element("td", "", element("bdi", "", id), element("small", "", start || metadata));
  const button = element("button", "", "Compare");
  button.addEventListener("click", () => showPair(pair));
  return element(
    "tr",
    "",
    element("td", "", report.passages ? sourceMark(number) : number),
    name,
    element("td", "", formatPercent(score)),
    element("td", "", added === null ? "" : formatPercent(added)),
    element("td", "", pair ? button : ""),
  );
}

function otherSourcesRow({ score, sources, source_count: count }) {
  const rest = sources.reduce((left, source) => left - source.added, score);
  const name = formatCount(count - sources.length, "more source");
  const cells = report.passages
    ? [sourceMark(0), name, "", formatPercent(rest < 1e-9 ? 0 : rest), ""]
    : ["", name, "", "", ""];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/** Shows a pair, marked in the `wanted` way ("differences" or "shared") if the page has that. */
function showPairTexts(row, wanted) {
  const evidence = one("#pairs .evidence");
  const marking = row[wanted] ? wanted : "shared";
  const texts = row[marking] ?? [];
  const makeMark = (_, part) => element("mark", marking, part);
  one("#score").textContent = formatPercent(row.score);
  one("#marking").hidden = !row.differences;
  setPressed(all("#marking button"), one(`#marking [value=${marking}]`));
  // A text may scroll past its own notice, so the legend says this too.
  const leftOut = texts.reduce((sum, text) => sum + text.marks_left_out, 0);
  const warning = leftOut ? ` Not shown: the last ${formatCount(leftOut, "mark")}.` : "";
  showMessage(one("#legend"), texts.length ? describeMarks(row, marking) + warning : "");
  all("article", evidence).forEach((article, side) => {
    const label = report.labels[row.labels[side]];
    const caution = label.unread_part && `Partly checked: ${label.unread_part}`;
    showLabel(article, { ...label, metadata: [caution, label.metadata].filter(Boolean).join(" ") });
    one(".text", article)?.remove();
    const wasKnown = report.stores_texts || (report.passages && side === 0);
    const reason = wasKnown ? LEFT_OUT : "This text is not stored.";
    showMessage(one(".absent", article), texts[side] ? "" : reason);
    if (texts[side]) article.append(textElement(texts[side], makeMark));
  });
}

function describeMarks(row, marking) {
  if (marking === "shared") {
    return `Marked: shared runs of ${formatCount(row.passage_words, "word")} or more.`;
  }
  const isMark = ([kind]) => typeof kind === "number";
  const differs = row.differences.some(({ parts }) => parts.some(isMark));
  return differs ? "Marked: the words that differ." : "No word differs.";
}
