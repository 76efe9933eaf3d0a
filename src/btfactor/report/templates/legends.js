// A legend's buttons hide and show series. A run or factor is hidden on the whole page.

const hiddenSeries = new Set();
const hidingBar = document.querySelector(".hiding");

// In the order of the chart's traces.
function legendOf(chart) {
  const buttons = [...chart.parentElement.querySelectorAll(".legend button")];
  return chart.layout.legend.traceorder === "reversed" ? buttons.reverse() : buttons;
}

function showTraces(chart, visible) {
  legendOf(chart).forEach((button, at) => button.setAttribute("aria-pressed", visible[at]));
  Plotly.restyle(chart, { visible });
  rescale(chart);
}

// For a map of series by series.
function showCells(chart) {
  const { x, data: [{ z }] } = figureOf(chart);
  const asText = (name) => new DOMParser().parseFromString(name, "text/html").body.textContent;
  const shown = x.map((name) => !hiddenSeries.has(asText(name)));
  const kept = (values) => values.filter((_, at) => shown[at]);
  Plotly.restyle(chart, { x: [kept(x)], y: [kept(x)], z: [kept(z).map(kept)] });
}

function applyHiding() {
  for (const chart of charts.filter((each) => each.classList.contains("linked"))) {
    const visible = legendOf(chart).map((button) => !hiddenSeries.has(button.textContent));
    if (chart.data[0].type === "heatmap") showCells(chart);
    else if (visible.length) showTraces(chart, visible);
  }
  for (const part of document.querySelectorAll("[data-series]")) {
    const hidden = JSON.parse(part.dataset.series).every((name) => hiddenSeries.has(name));
    for (const each of part.matches("th") ? columnOf(part) : [part]) each.hidden = hidden;
  }
  document.dispatchEvent(new Event("hiding"));
  history.replaceState([...hiddenSeries], "");
  hidingBar.hidden = !hiddenSeries.size;
  hidingBar.firstChild.textContent = `Hidden: ${[...hiddenSeries].join(", ")}. No figure or test is recomputed.`;
  fitTables();
}

for (const chart of charts) {
  legendOf(chart).forEach((button, chosen) => {
    button.addEventListener("click", () => {
      if (!chart.classList.contains("linked")) {
        showTraces(chart, chart.data.map((trace, at) => (trace.visible !== false) !== (at === chosen)));
        return;
      }
      const top = button.getBoundingClientRect().top;
      if (!hiddenSeries.delete(button.textContent)) hiddenSeries.add(button.textContent);
      applyHiding();
      // Rows above it have come or gone, and it should stay under the pointer.
      scrollBy(0, button.getBoundingClientRect().top - top);
    });
  });
}

hidingBar.querySelector("button").addEventListener("click", () => {
  hiddenSeries.clear();
  applyHiding();
});
