// The page's data, and the elements that show it. Users' text is only ever added as text nodes.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// `page.py` describes this object.
const report = JSON.parse(one("#data").textContent);

const ID_END_CHARS = 10;
const FILE_NAME_CHARS = 16;
const SOURCE_COLOURS = 6;
const GAP_CONTENTS = { gap: "unmarked character", "marked-gap": "marked character", rest: "character" };
// This rounds down, so that only a full share shows as 100%.
const percentFormat = new Intl.NumberFormat("en", {
  style: "percent",
  maximumFractionDigits: 1,
  roundingMode: "floor",
});

const formatNumber = (number) => number.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatPercent(share) {
  if (share === null) return "–";
  return share > 0 && share < 0.001 ? "<0.1%" : percentFormat.format(share);
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Shows an id in two parts. Only the first can shrink, so a long id is cut in the middle. */
function idElement(id) {
  const characters = [...id];
  // A short file name is kept whole.
  const nameLength = characters.length - characters.findLastIndex((each) => "/\\".includes(each));
  const end = nameLength <= FILE_NAME_CHARS ? nameLength : ID_END_CHARS;
  const cut = characters.length > FILE_NAME_CHARS ? -end : characters.length;
  const parts = [characters.slice(0, cut), characters.slice(cut)];
  const made = element("bdi", "id", ...parts.map((part) => element("span", "", part.join(""))));
  made.title = id;
  return made;
}

function labelCell({ id, start, metadata }, note = "") {
  const lines = [start, metadata, note].filter(Boolean);
  return element("td", "", idElement(id), ...lines.map((line) => element("small", "", line)));
}

function scoreCell(score) {
  const cell = element("td", "score", formatPercent(score));
  if (score !== null) cell.appendChild(element("i")).style.setProperty("--share", score);
  return cell;
}

function statusElement(status) {
  return element("span", `status ${status}`, report.status_names[status]);
}

/** Marks text as that of a source. The style sheet adds its number, so that it is not copied. */
function sourceMark(number, ...children) {
  const colour = number ? ((number - 1) % SOURCE_COLOURS) + 1 : "other";
  const mark = element("mark", `source-${colour}`, ...children);
  mark.dataset.source = number || "+";
  return mark;
}

/** Shows an excerpt of a text. `makeMark` is given the number and the text of each mark. */
function textElement({ text, parts, marks_left_out: marksLeftOut }, makeMark) {
  // The lengths of the parts count code points, whereas a JavaScript string counts UTF-16 units.
  const characters = [...report.texts[text]];
  const made = element("div", "text scroll");
  const addGap = (words) => made.append(element("span", "gap", words));
  if (marksLeftOut) addGap(`${formatCount(marksLeftOut, "mark")} at the end not shown`);
  let position = 0;
  for (const [kind, length] of parts) {
    if (kind in GAP_CONTENTS) {
      const marks = kind === "rest" ? `, with ${formatCount(marksLeftOut, "mark")},` : "";
      addGap(`${formatCount(length, GAP_CONTENTS[kind])}${marks} left out`);
      continue;
    }
    const part = characters.slice(position, position + length).join("");
    position += length;
    made.append(kind === "plain" ? part : makeMark(kind, part));
  }
  made.dir = "auto";
  made.tabIndex = 0;
  return made;
}
