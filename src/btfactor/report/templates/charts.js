// Draws the charts.

const axis = { gridcolor: "#edf0f3", zerolinecolor: "#aab2ba", title: { font: { size: 11 }, standoff: 8 } };
const look = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#5d6874" },
  margin: { l: 44, r: 14, t: 10, b: 24, pad: 3 },
  showlegend: false,
  hoverlabel: { bgcolor: "#fff", bordercolor: "#e2e6ea", font: { color: "#1d2733" }, namelength: -1 },
  // On a touch screen, dragging a chart should scroll the page.
  dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  xaxis: { ...axis, automargin: "height", showgrid: false, zeroline: false },
  yaxis: { ...axis, automargin: "width", fixedrange: true },
};

const figureOf = (chart) => JSON.parse(chart.nextElementSibling.textContent);
const hasCategories = (chart, name) => chart.layout[name]?.type === "category";

function rescale(chart) {
  if (!hasCategories(chart, "xaxis") && !hasCategories(chart, "yaxis")) Plotly.relayout(chart, fittedAxis(chart));
}

function drawChart(chart) {
  const { x, data, layout } = figureOf(chart);
  const traces = data.map((trace) => ({ x, ...trace }));
  // The first line is drawn last, to lie on top. With plotly's `zorder`, a drag would read the axis of an earlier zoom.
  const legend = { traceorder: data[0]?.line ? "reversed" : "normal" };
  if (legend.traceorder === "reversed") traces.reverse();
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  const xaxis = { ...layout.xaxis, fixedrange: layout.xaxis?.type === "category" || data[0]?.orientation === "h" };
  const options = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
  Plotly.newPlot(chart, traces, { template: { layout: look }, ...size, yaxis: {}, ...layout, xaxis, legend }, options);
  if (layout.yaxis?.type === "log") rescale(chart);
  if (!xaxis.fixedrange) enableZoom(chart);
}

// plotly's own resizing waits on a timer, which would fire after the page has been printed.
function fitCharts() {
  for (const chart of charts) {
    if (chart.clientWidth && chart.clientWidth !== chart.layout.width) Plotly.relayout(chart, { width: chart.clientWidth });
  }
}

const charts = [...document.querySelectorAll(".chart")];
charts.forEach(drawChart);
