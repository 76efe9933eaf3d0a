// Sorts tables. A wide one scrolls on a screen without showing part of a number, and is printed in parts.

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : heading.classList.contains("words");
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const isTotal = (row) => row.cells[0].classList.contains("total");
  const rows = [...body.rows].sort((first, second) => {
    if (isTotal(first) || isTotal(second)) return isTotal(first) - isTotal(second);
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.order));
    if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1; // Missing values go last, whichever the direction.
    const order = x - y || a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    return ascending ? order : -order;
  });
  body.append(...rows);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const columnOf = (heading) => [...heading.closest("table").rows].map((row) => row.cells[heading.cellIndex]);
const headingsOf = (scroller) => [...scroller.querySelectorAll("th:not([hidden])")];
// The part of a cell that may be out of view without losing any of its text.
const PADDING = 6;

// The headings of the columns that are not wholly in view: those to the left, and those to the right.
function outOfView(scroller) {
  const [name, ...headings] = headingsOf(scroller);
  if (!name) return [[], []];
  const left = name.getBoundingClientRect().right;
  const right = scroller.getBoundingClientRect().right;
  const before = headings.filter((heading) => heading.getBoundingClientRect().left + PADDING < left);
  return [before, headings.filter((heading) => heading.getBoundingClientRect().right - PADDING > right)];
}

const roomIn = (scroller) => scroller.clientWidth - (headingsOf(scroller)[0]?.offsetWidth ?? 0);

// Blanks a column that is partly out of view, since what is left of -12.3% would read as 2.3%.
// The buttons above the table count such columns.
function markColumns(scroller) {
  const sides = outOfView(scroller);
  const room = roomIn(scroller);
  const cut = sides.flat().filter((heading) => heading.offsetWidth - 2 * PADDING <= room);
  for (const heading of headingsOf(scroller)) {
    if (heading.classList.contains("cut") === cut.includes(heading)) continue;
    for (const cell of columnOf(heading)) cell.classList.toggle("cut", cut.includes(heading));
  }
  scroller.pager?.querySelectorAll("button").forEach((button, side) => {
    const count = sides[side].length;
    const text = `${count} more column${count === 1 ? "" : "s"}`;
    button.textContent = side ? `${text} \u2192` : `\u2190 ${text}`;
    button.setAttribute("aria-disabled", !count);
  });
}

// Brings a column wholly into view: at the left edge if `side` is 1, and at the right edge if it is 0.
function showColumn(scroller, cell, side) {
  const box = cell.getBoundingClientRect();
  const right = scroller.getBoundingClientRect().right;
  const shift = side ? box.left - (right - roomIn(scroller)) : box.right - right;
  // A column that is wider than the view is at that edge already.
  scroller.scrollLeft += (side ? shift > 1 : shift < -1) ? shift : (side ? 1 : -1) * roomIn(scroller);
  markColumns(scroller);
}

function turnPage(scroller, side) {
  const heading = outOfView(scroller)[side].at(side - 1);
  if (heading) showColumn(scroller, heading, side);
}

function addPager(scroller) {
  const buttons = [0, 1].map((side) => {
    const button = element("button", "control");
    button.addEventListener("click", () => turnPage(scroller, side));
    return button;
  });
  scroller.pager = element("div", "pager", ...buttons);
  scroller.before(scroller.pager);
  scroller.setAttribute("role", "region");
  scroller.ariaLabel = `Table: ${scroller.closest("figure, section").querySelector("h3")?.textContent ?? "scrolls sideways"}`;
  scroller.addEventListener("scroll", () => markColumns(scroller));
  scroller.addEventListener("keydown", (event) => {
    const side = ["ArrowLeft", "ArrowRight"].indexOf(event.key);
    if (event.target !== scroller || side < 0 || event.altKey || event.metaKey) return;
    event.preventDefault();
    turnPage(scroller, side);
  });
  scroller.addEventListener("focusin", ({ target }) => {
    const heading = scroller.querySelector("tr").cells[target.closest("th, td")?.cellIndex];
    const side = outOfView(scroller).findIndex((headings) => headings.includes(heading));
    if (side >= 0) showColumn(scroller, heading, side);
    else markColumns(scroller); // the browser may have scrolled already, and tells of it only on the next frame
  });
}

function fitTables(within = document) {
  const scrollers = [...within.querySelectorAll(".scroll")];
  const overflows = (scroller) => scroller.scrollWidth > scroller.clientWidth;
  const scrolled = scrollers.map((scroller) => scroller.scrollLeft);
  for (const scroller of scrollers) scroller.classList.remove("wide");
  for (const scroller of scrollers.filter(overflows)) scroller.classList.add("wide");
  // A wide table gets more room and a narrower name column, which may have been enough.
  scrollers.map(overflows).forEach((scrolls, at) => {
    const scroller = scrollers[at];
    scroller.classList.toggle("scrolls", scrolls);
    if (scrolls && !scroller.pager) addPager(scroller);
    if (!scroller.pager) return;
    scroller.pager.hidden = !scrolls;
    scroller.tabIndex = scrolls ? 0 : -1;
    scroller.scrollLeft = scrolled[at];
    markColumns(scroller);
  });
  fitCharts();
}

// Copies of a table, each with its first column and as many of the others as fit across.
function partsOf(scroller) {
  const groups = [];
  let room = 0;
  for (const heading of headingsOf(scroller).slice(1)) {
    if (heading.offsetWidth > room) {
      groups.push([0]);
      room = roomIn(scroller);
    }
    groups.at(-1).push(heading.cellIndex);
    room -= heading.offsetWidth;
  }
  return groups.map((kept) => {
    const copy = scroller.querySelector("table").cloneNode(true);
    for (const row of copy.rows) row.replaceChildren(...kept.map((at) => row.cells[at]));
    return copy;
  });
}

function splitTables(isPrinting) {
  for (const parts of document.querySelectorAll(".parts")) parts.remove();
  if (!isPrinting) return;
  for (const scroller of document.querySelectorAll(".scrolls")) scroller.after(element("div", "parts", ...partsOf(scroller)));
}

for (const heading of document.querySelectorAll(".sortable th")) heading.addEventListener("click", () => sortBy(heading));
