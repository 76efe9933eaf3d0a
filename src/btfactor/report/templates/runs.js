// Filters the tables of saved runs and live accounts as one types.

const SIGNS = { ">": (a, b) => a > b, ">=": (a, b) => a >= b, "<": (a, b) => a < b, "<=": (a, b) => a <= b };

// A test of a row. `sharpe>1` reads the column whose heading has that word, `lookback=6` is a whole word, and the rest is any text.
function test(term, headings) {
  const [, name, sign, figure, percent] = term.match(/^(.+?)([<>]=?)(-?[\d.]+)(%?)$/) ?? [];
  const column = name ? headings.findIndex((heading) => heading.includes(name)) : -1;
  if (column < 0) return ({ text }) => text.includes(term.includes("=") ? `${term} ` : term);
  return ({ row }) => SIGNS[sign](parseFloat(row.cells[column].dataset.order), figure / (percent ? 100 : 1));
}

for (const table of document.querySelectorAll("table.filtered:has(tr + tr)")) {
  const textOf = (cell) => `${cell.textContent.toLowerCase()} `;
  const headings = [...table.tHead.rows[0].cells].map((cell) => textOf(cell.querySelector("button")));
  const rows = [...table.tBodies[0].rows].map((row) => ({ row, text: [...row.cells].map(textOf).join("") }));
  const placeholder = headings.some((each) => each.includes("sharpe")) ? "momentum  sharpe > 1  drawdown > -20%" : " ";
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder });
  const count = document.createElement("output");
  const label = Object.assign(document.createElement("label"), { className: "picker" });
  label.append("Filter ", input, count);
  table.closest("figure").prepend(label);
  input.addEventListener("input", () => {
    const typed = input.value.toLowerCase().replaceAll("\u2212", "-").replace(/\s*([<>]=?|=)\s*/g, "$1");
    const tests = typed.split(/\s+/).map((term) => test(term, headings));
    for (const each of rows) each.row.hidden = !tests.every((passes) => passes(each));
    const shown = rows.filter(({ row }) => !row.hidden).length;
    count.value = typed ? ` ${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} match` : " ";
    fitTables(table.closest("figure"));
  });
}
