"use strict";

// Users' text reaches the page escaped, and is only ever moved as nodes or as textContent.

const ROWS_AT_ONCE = 200;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function setUpTheme() {
  one("#theme").addEventListener("click", () => {
    const isDark = getComputedStyle(document.documentElement).colorScheme === "dark";
    document.documentElement.dataset.theme = isDark ? "light" : "dark";
  });
}

function showEvidence(row) {
  one("tr[aria-current]")?.removeAttribute("aria-current");
  one("#evidence").classList.toggle("empty", !row);
  if (!row) return;
  row.setAttribute("aria-current", "true");
  const template = one("template", row);
  one("#score").textContent = row.cells[2].textContent;
  one("#legend").hidden = !template;
  one("#run").textContent = template?.dataset.run ?? "";
  all("#evidence article").forEach((article, side) => {
    one("h3", article).textContent = one("bdi", row.cells[side]).textContent;
    one(".about", article).textContent = one("small", row.cells[side]).textContent;
    one(".text", article)?.remove();
    const text = template?.content.children[side]?.cloneNode(true);
    one(".absent", article).hidden = Boolean(text);
    if (text) article.append(text);
  });
}

function setUpTable() {
  const body = one("tbody");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const pairs = all("tr", body).map((row, rank) => {
    const parts = all("bdi, small", row).map((part) => part.textContent);
    const words = parts.join("\n").toLowerCase();
    return { row, rank, words, a: parts[0], b: parts[2], score: Number(row.dataset.score) };
  });
  let cluster = null;
  let limit = ROWS_AT_ONCE;

  function draw() {
    const wanted = one("#filter").value.toLowerCase().split(/\s+/);
    const least = Number(one("#least").value) / 100;
    const passing = pairs.filter(
      (pair) =>
        pair.score >= least - 1e-9 &&
        (!cluster || pair.row.dataset.cluster === cluster) &&
        wanted.every((word) => pair.words.includes(word)),
    );
    const chosen = one("tr[aria-current]");
    const rows = passing.slice(0, limit).map((pair) => pair.row);
    chosen?.removeAttribute("aria-current");
    body.replaceChildren(...rows);
    showEvidence(rows.includes(chosen) ? chosen : rows[0]);
    const [shown, found, listed] = [rows, passing, pairs].map((x) => x.length.toLocaleString("en"));
    one("#count").textContent =
      `Showing ${shown} of ${found}` + (found === listed ? "" : `, filtered from ${listed}`);
    one("#more").hidden = passing.length <= limit;
  }

  function drawFromTop() {
    limit = ROWS_AT_ONCE;
    draw();
    one(".scroll").scrollTop = 0;
  }

  function sortBy(header) {
    const key = header.dataset.key;
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : key !== "score";
    one("th[aria-sort]").removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const order = key === "score" ? (x, y) => x - y : collator.compare;
    pairs.sort((x, y) => (ascending ? 1 : -1) * order(x[key], y[key]) || x.rank - y.rank);
    drawFromTop();
  }

  function toggleCluster(button) {
    cluster = cluster === button.dataset.cluster ? null : button.dataset.cluster;
    for (const each of all("#clusters button")) {
      each.setAttribute("aria-pressed", each.dataset.cluster === cluster);
    }
    drawFromTop();
  }

  for (const header of all("th")) header.addEventListener("click", () => sortBy(header));
  for (const input of all("input")) input.addEventListener("input", drawFromTop);
  for (const button of all("#clusters button")) {
    button.addEventListener("click", () => toggleCluster(button));
  }
  one("#more").addEventListener("click", () => {
    limit += 5 * ROWS_AT_ONCE;
    draw();
  });
  body.addEventListener("focusin", (event) => showEvidence(event.target.closest("tr")));
  body.addEventListener("keydown", (event) => {
    const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (step) {
      event.preventDefault();
      event.target.closest("tr")[step]?.focus();
    }
  });
  draw();
}

setUpTheme();
if (one("tbody")) setUpTable();
