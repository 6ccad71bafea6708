// Sorts a table by the column whose heading is pressed: best first, and at a second press worst first.
// The order is kept in the history, so that Back and Reload show it again.
function compare(one, other, sign) {
  if (!("value" in one.dataset)) {
    return sign * one.textContent.localeCompare(other.textContent, "en", { numeric: true });
  }
  const [first, second] = [one, other].map((cell) => Number(cell.dataset.value));
  // A cell without a score goes last in either order.
  return isNaN(first) - isNaN(second) || sign * (first - second) || 0;
}

function makeSortable(table, name) {
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];

  function sort(column, order) {
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", order);
    const sign = order === "descending" ? -1 : 1;
    table.tBodies[0].append(...[...rows].sort((a, b) => compare(a.cells[column], b.cells[column], sign)));
  }

  headings.forEach((heading, column) => {
    heading.querySelector("button")?.addEventListener("click", () => {
      const reversed = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
      const order = reversed ?? heading.dataset.first;
      sort(column, order);
      history.replaceState({ ...history.state, [name]: { column, order } }, "");
    });
  });
  const kept = history.state?.[name];
  if (kept && headings[kept.column]?.dataset.first) sort(kept.column, kept.order);
}

// Says so above a table that is wider than the page, and shades the edge behind which there is more.
function showOverflow(box) {
  const update = () => {
    box.previousElementSibling.hidden = box.scrollWidth <= box.clientWidth;
    box.classList.toggle("more", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
    box.classList.toggle("moved", box.scrollLeft > 0);
  };
  box.addEventListener("scroll", update);
  addEventListener("resize", update);
  update();
}

document.querySelectorAll(".scroll").forEach((box, number) => {
  makeSortable(box.querySelector("table"), `table-${number}`);
  showOverflow(box);
});
