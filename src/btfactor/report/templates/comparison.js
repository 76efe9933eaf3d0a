// A comparison's choice of two runs, and what follows from hiding some: lists of names and settings shrink.

const isShown = (name) => !hiddenSeries.has(name);
const pairChoice = document.querySelector(".choice");
const nameLists = [...document.querySelectorAll("[data-last]")].map((list) => [list, [...list.children]]);

// The pair that the reader chose comes back when its runs do.
let chosenPair = 0;

function showPair() {
  const select = pairChoice.querySelector("select");
  const options = [...select.options];
  for (const option of options) option.hidden = option.disabled = !JSON.parse(option.dataset.runs).every(isShown);
  select.selectedIndex = options[chosenPair].disabled ? options.findIndex((option) => !option.disabled) : chosenPair;
  pairChoice.querySelectorAll(".option").forEach((panel, at) => (panel.hidden = at !== select.selectedIndex));
  select.parentElement.hidden = options.filter((option) => !option.disabled).length < 2;
  pairChoice.lastElementChild.hidden = select.selectedIndex >= 0;
  fitTables(pairChoice);
}

function shortenLists() {
  for (const [list, names] of nameLists) {
    const shown = names.filter((name) => isShown(name.dataset.name));
    const separator = (at) => (at === shown.length - 1 ? list.dataset.last : ", ");
    list.replaceChildren(...shown.flatMap((name, at) => (at ? [separator(at), name] : [name])));
  }
  for (const part of document.querySelectorAll("[data-groups]")) {
    part.hidden = JSON.parse(part.dataset.groups).filter((group) => group.some(isShown)).length < 2;
  }
}

// The runs are the table's columns or its rows, and the settings are the others.
function keepDifferences(table) {
  const [header, ...rows] = table.rows;
  const byColumn = !header.querySelector("[data-series]");
  const settings = byColumn ? [...header.cells].slice(1).map(columnOf) : rows.map((row) => [...row.cells]);
  const isOfShownRun = (cell) => !(byColumn ? cell.parentElement : cell).hidden;
  const areSame = settings.map((cells) => new Set(cells.slice(1).filter(isOfShownRun).map((cell) => cell.textContent)).size < 2);
  settings.forEach((cells, at) => {
    for (const part of byColumn ? cells : [rows[at]]) part.hidden = areSame[at];
  });
  const figure = table.closest("figure");
  figure.hidden = areSame.every(Boolean);
  sameSettings.hidden = !figure.hidden;
  figure.after(sameSettings);
}

const sameSettings = Object.assign(document.createElement("p"), { className: "text", textContent: "No setting differs among the runs shown." });
const noVerdict = Object.assign(document.createElement("p"), { className: "text", hidden: true });
noVerdict.textContent = "The highest run is hidden, and the tests of Sharpe ratios are against it. For a verdict on the others, compare them alone.";
const firstVerdict = document.querySelector("#section-1 > .text[data-series]");
firstVerdict?.after(noVerdict);

document.addEventListener("hiding", () => {
  shortenLists();
  noVerdict.hidden = !firstVerdict?.hidden;
  document.querySelectorAll("table.settings").forEach(keepDifferences);
  if (pairChoice) showPair();
});
if (pairChoice) {
  pairChoice.addEventListener("change", ({ target }) => {
    chosenPair = target.selectedIndex;
    showPair();
  });
  showPair();
}
