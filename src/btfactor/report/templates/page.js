const axis = { automargin: true, gridcolor: "#edf0f3", zerolinecolor: "#aab2ba", title: { font: { size: 11 } } };
const look = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#5d6874" },
  margin: { l: 44, r: 8, t: 6, b: 24, pad: 3 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  hoverlabel: { bgcolor: "#fff", bordercolor: "#e2e6ea", font: { color: "#1d2733" }, namelength: -1 },
  // On a touch screen, dragging a chart should scroll the page.
  dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  xaxis: { ...axis, showgrid: false, zeroline: false },
  yaxis: axis,
};

const charts = [...document.querySelectorAll(".chart")];
for (const chart of charts) {
  const { x, data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  const traces = data.map((trace) => ({ x, ...trace }));
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  Plotly.newPlot(chart, traces, { template: { layout: look }, ...size, ...layout }, { displayModeBar: false });
}

// plotly's own resizing waits on a timer, which would fire after the page has been printed.
function fitCharts() {
  for (const chart of charts) {
    if (chart.clientWidth && chart.clientWidth !== chart.layout.width) Plotly.relayout(chart, { width: chart.clientWidth });
  }
}
addEventListener("resize", fitCharts);
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.querySelector("main").classList.toggle("printing", event === "beforeprint");
    fitCharts();
  });
}

// Inside a notebook's frame, following a link would load the notebook itself.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : heading.classList.contains("words");
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.order));
      if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1; // Missing values go last, whichever the direction.
      const order = isNaN(x) ? a.textContent.localeCompare(b.textContent, "en", { numeric: true }) : x - y;
      return ascending ? order : -order;
    });
    body.append(...rows);
  });
}
