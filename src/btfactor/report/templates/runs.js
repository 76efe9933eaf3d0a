// Filters the tables of saved runs and live accounts as one types, and sorts runs by a setting.

const SIGNS = { "=": (a, b) => a === b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "<": (a, b) => a < b, "<=": (a, b) => a <= b };

// A test of a row. `lookback<99` reads the settings of that name, `sharpe>1` the column whose heading has that word, and the rest is any text.
function test(term, headings, keys) {
  const [, name, sign, wanted, percent] = term.match(/^(.+?)([<>]=?|=)(.+?)(%?)$/) ?? [];
  const figure = wanted / (percent ? 100 : 1);
  const holds = (value) => (isNaN(figure) ? SIGNS[sign](value?.toLowerCase(), wanted + percent) : SIGNS[sign](parseFloat(value), figure));
  const named = keys.filter((key) => name && `.${key.toLowerCase()}`.endsWith(`.${name}`));
  if (named.length) return ({ values }) => named.some((key) => holds(values[key]));
  const heading = name && headings.find((each) => each.firstChild.textContent.toLowerCase().includes(name.replaceAll("_", " ")));
  if (!heading) return ({ text }) => text.includes(term);
  const valueOf = (cell) => cell.dataset.order || cell.textContent.replace(/^\u2013$/, "") || undefined;
  return ({ row }) => holds(valueOf(row.cells[heading.cellIndex]));
}

// Choosing a setting gives it a column beside the names, and sorts by it.
function settingPicker(table, rows, keys) {
  const select = element("select", "", new Option(""), ...keys.map((key) => new Option(key)));
  select.addEventListener("change", () => {
    for (const cell of table.querySelectorAll(".setting")) cell.remove();
    if (select.value) {
      const heading = element("th", "setting words", element("button", "", select.value));
      heading.addEventListener("click", () => sortBy(heading));
      table.rows[0].cells[0].after(heading);
      for (const { row, values } of rows) {
        const cell = element("td", "setting words", values[select.value] ?? "\u2013");
        cell.classList.toggle("long", cell.textContent.length > 28);
        // A text sorts with the numbers, so that a missing value comes last.
        if (select.value in values) cell.dataset.order = Number(cell.textContent) || 0;
        row.cells[0].after(cell);
      }
      sortBy(heading);
    }
    fitTables(table.closest("figure"));
  });
  return element("label", "picker", "Sort by a setting ", select);
}

for (const table of document.querySelectorAll("table.filtered:has(tr + tr)")) {
  const textOf = (cell) => `${cell.textContent.toLowerCase()} `;
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows].map((row) => ({ row, text: [...row.cells].map(textOf).join(""), values: JSON.parse(row.dataset.values ?? "{}") }));
  const keys = [...new Set(rows.flatMap(({ values }) => Object.keys(values)))].sort();
  const placeholder = headings.some((each) => textOf(each).includes("sharpe")) ? "momentum  sharpe > 1  drawdown > -20%" : " ";
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder });
  const count = document.createElement("output");
  const label = Object.assign(document.createElement("label"), { className: "picker" });
  label.append("Filter ", input, count);
  table.closest("figure").prepend(label, keys.length ? settingPicker(table, rows, keys) : "");
  input.addEventListener("input", () => {
    const typed = input.value.toLowerCase().replaceAll("\u2212", "-").replace(/\s*([<>]=?|=)\s*/g, "$1");
    const tests = typed.split(/\s+/).map((term) => test(term, headings, keys));
    for (const each of rows) each.row.hidden = !tests.every((passes) => passes(each));
    const shown = rows.filter(({ row }) => !row.hidden).length;
    count.value = typed ? ` ${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} match` : " ";
    fitTables(table.closest("figure"));
  });
}
