// Fits the page to the window and to paper, and follows the links within it.

fitTables();
addEventListener("resize", () => fitTables());
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.querySelector("main").classList.toggle("printing", event === "beforeprint");
    fitTables();
    splitTables(event === "beforeprint");
  });
}

// Shows a section, a figure or the details of a cell.
function reveal(target) {
  if (target.matches("[data-detail]")) target.click();
  const shown = target.matches("[data-detail]") ? target.closest("figure").querySelector(".details") : target;
  const heading = shown.querySelector("h2, h3, h4") ?? shown;
  heading.tabIndex = -1;
  heading.scrollIntoView();
  heading.focus({ preventScroll: true });
}

// Back then returns to where the reader was. A notebook's frame has no address of its own to change.
function jumpTo(target) {
  history.pushState([...hiddenSeries], "", target.id && window === top ? `#${target.id}` : null);
  reveal(target);
}

// Inside a notebook's frame, following a link would load the notebook itself.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    jumpTo(document.getElementById(link.getAttribute("href").slice(1)));
  });
}
const addressed = document.getElementById(location.hash.slice(1));
if (addressed?.matches("[data-detail]")) reveal(addressed);

// Back from another page loads this one anew. The browser refills its controls, but says nothing of it.
function resume() {
  for (const control of document.querySelectorAll(".picker > :is(select, input)")) {
    control.dispatchEvent(new Event(control.matches("select") ? "change" : "input", { bubbles: true }));
  }
  for (const name of history.state ?? []) hiddenSeries.add(name);
  if (hiddenSeries.size) applyHiding();
}
if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") addEventListener("load", () => setTimeout(resume));
