// Choosing a cell of a table shows its details underneath. The arrow keys move between such cells.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function listing([header, rows, , , hasTotal]) {
  const row = (tag, texts) => element("tr", "", ...texts.map((text, at) => element(tag, at ? "" : "words", text)));
  const body = element("tbody", "", ...rows.map((texts) => row("td", texts)));
  if (hasTotal) body.lastChild.className = "total";
  return element("div", "scroll", element("table", "", element("thead", "", row("th", header)), body));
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
    const [title, listings] = details[chosen.dataset.detail];
    panel.replaceChildren(element("h4", "", title), element("div", "listings", ...listings.map(listing)));
  };

  for (const button of buttons) {
    button.addEventListener("click", () => {
      choose(button);
      fitTables(panel);
      panel.firstChild.scrollIntoView({ block: "nearest" });
    });
    button.addEventListener("keydown", (event) => {
      const next = event.key.startsWith("Arrow") && neighbour(button, event.key);
      if (!next) return;
      event.preventDefault();
      next.focus();
      choose(next);
      fitTables(panel);
    });
  }
  choose(buttons.find((button) => button.dataset.detail === "0"));
}
