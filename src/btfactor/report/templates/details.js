// Choosing a cell of a table shows its details underneath. The arrow keys move between such cells.

function listing([header, rows, , note, hasTotal]) {
  const isWords = header.map((_, at) => !at || rows.some((texts) => /\p{L}{2}|^\p{L}/u.test(texts[at])));
  const row = (tag, texts) => element("tr", "", ...texts.map((text, at) => element(tag, isWords[at] ? "words" : "", text)));
  const body = element("tbody", "", ...rows.map((texts) => row("td", texts)));
  if (hasTotal) body.lastChild.className = "total";
  const table = element("table", "", element("thead", "", row("th", header)), body);
  return element("div", "", ...(note ? [element("p", "note", note)] : []), element("div", "scroll", table));
}

// Sends dates to the page's first chart over time.
function chartButton(dates) {
  const button = element("button", "control", "Show on the chart");
  button.addEventListener("click", () => {
    const chart = charts.find(isDated);
    showDates(chart, ...dates);
    jumpTo(chart.closest("figure"));
  });
  return button;
}

// The nearest cell with details in the direction of an arrow key.
function neighbour(button, key) {
  const cell = button.closest("td");
  const line = key === "ArrowUp" || key === "ArrowDown" ? columnOf(cell) : [...button.closest("tbody").querySelectorAll("td")];
  const buttons = line.flatMap((each) => [...each.querySelectorAll("[data-detail]")]);
  return buttons[buttons.indexOf(button) + (key === "ArrowUp" || key === "ArrowLeft" ? -1 : 1)];
}

for (const panel of document.querySelectorAll(".details")) {
  const details = JSON.parse(panel.nextElementSibling.textContent);
  const buttons = [...panel.parentElement.querySelectorAll("[data-detail]")];

  const choose = (chosen) => {
    for (const button of buttons) {
      button.setAttribute("aria-pressed", button === chosen);
      button.tabIndex = button === chosen ? 0 : -1;
    }
    const [title, listings, , , dates, command] = details[chosen.dataset.detail];
    panel.replaceChildren(element("h4", "", title));
    if (dates.length) panel.append(chartButton(dates));
    if (command) panel.append(Object.assign(element("pre", "", command), { tabIndex: 0 }));
    panel.append(element("div", "listings", ...listings.map(listing)));
  };

  for (const button of buttons) {
    const [, , , anchor] = details[button.dataset.detail];
    if (anchor) button.id = anchor;
    button.addEventListener("click", () => {
      choose(button);
      fitTables(panel);
      panel.firstChild.scrollIntoView({ block: "nearest" });
    });
    button.addEventListener("keydown", (event) => {
      const next = event.key.startsWith("Arrow") && !event.altKey && neighbour(button, event.key);
      if (!next) return;
      event.preventDefault();
      next.focus();
      choose(next);
      fitTables(panel);
    });
  }
  choose(buttons.find((button) => button.dataset.detail === "0"));
}
