// Zooming along x, by dragging or by the buttons under a chart. The value axis follows.

// The range of the x axis in numbers.
const rangeOf = (chart) => chart.layout.xaxis.range.map((x) => position(chart, x));
const isDated = (chart) => chart.layout.xaxis.type === "date";
const isoDate = (milliseconds) => new Date(milliseconds).toISOString().slice(0, -1);

// What a zoomed chart says of itself, on paper too.
function zoomNotice(chart) {
  if (!isDated(chart)) return "Zoomed in: part of the chart is not shown.";
  const [from, to] = rangeOf(chart).map((x) => isoDate(x).slice(0, 10));
  const dates = chart.data[0].x;
  return `Zoomed in on ${from} to ${to}. The whole chart is ${dates[0]} to ${dates.at(-1)}.`;
}

// Shades the dates from `first` to `last`, and zooms in on them and a few points around.
function showDates(chart, first, last) {
  const dates = chart.data[0].x;
  const before = dates.filter((date) => date < first).slice(-4);
  const after = dates.filter((date) => date > last).slice(0, 3);
  // The first return is earned from the close before it.
  const band = { type: "rect", x0: before.at(-1) ?? first, x1: last, yref: "paper", y0: 0, y1: 1 };
  const shapes = [{ ...band, fillcolor: "#fbe9cf", opacity: 0.6, line: { width: 0 }, layer: "below" }];
  Plotly.relayout(chart, { "xaxis.range": [before[0] ?? first, after.at(-1) ?? last], shapes });
}

function enableZoom(chart) {
  const controls = chart.parentElement.querySelector(".zoom");
  const button = (name) => controls.querySelector(`[data-zoom=${name}]`);
  const [first, last] = rangeOf(chart);
  const narrowest = (last - first) / Math.max(chart.data[0].x.length / 2, 2);

  const reset = () => {
    button("in").focus();
    Plotly.relayout(chart, { "xaxis.autorange": true });
  };
  // `shift` and `scale` are in widths of the present view.
  const move = (shift, scale) => {
    const [left, right] = rangeOf(chart);
    const width = Math.max((right - left) * scale, Math.min(narrowest, right - left));
    if (width > 0.99 * (last - first)) return reset();
    const wanted = (left + right - width) / 2 + shift * (right - left);
    const start = Math.max(Math.min(wanted, last - width), first);
    Plotly.relayout(chart, { "xaxis.range": [start, start + width].map((x) => (isDated(chart) ? isoDate(x) : x)) });
  };
  button("in").addEventListener("click", () => move(0, 0.5));
  button("out").addEventListener("click", () => move(0, 2));
  button("left").addEventListener("click", () => move(-0.5, 1));
  button("right").addEventListener("click", () => move(0.5, 1));
  button("reset").addEventListener("click", reset);

  chart.on("plotly_relayout", (changes) => {
    if (!Object.keys(changes).some((key) => key.startsWith("xaxis."))) return;
    const isWhole = Boolean(chart.layout.xaxis.autorange);
    for (const name of ["left", "right", "out", "reset"]) button(name).hidden = isWhole;
    controls.nextElementSibling.textContent = isWhole ? "" : zoomNotice(chart);
    if (isWhole && chart.layout.shapes?.length) Plotly.relayout(chart, { shapes: [] });
    rescale(chart);
  });
  controls.hidden = false;
}
