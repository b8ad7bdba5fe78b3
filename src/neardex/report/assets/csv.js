// Saving rows as a CSV file.

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run a text that starts like a formula. An apostrophe keeps it text.
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

/** Downloads some objects that have the same keys, which become the header. */
function downloadCsv(name, records) {
  const rows = [Object.keys(records[0]), ...records.map(Object.values)];
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", ...lines], { type: "text/csv" });
  const link = Object.assign(element("a"), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
