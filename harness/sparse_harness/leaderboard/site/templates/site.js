// Sorts a table by the column whose heading is pressed: best first, and at a second press worst first.
// Rows without a rank stay below the others. The order is kept in the history, for Back and Reload.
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
    const isUnranked = (row) => row.classList.contains("unranked");
    const before = (a, b) => isUnranked(a) - isUnranked(b) || compare(a.cells[column], b.cells[column], sign);
    table.tBodies[0].append(...[...rows].sort(before));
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

// A browser counts a link as in view even if the pinned column or the shaded edge covers it.
function keepFocusInView(box) {
  box.addEventListener("focusin", ({ target }) => {
    if (target === box || target.closest(".name")) return;
    box.scrollLeft += Math.max(target.getBoundingClientRect().right + 36 - box.getBoundingClientRect().right, 0);
    const pinned = box.querySelector(".name");
    const isBefore = target.closest("th, td").cellIndex < pinned.cellIndex;
    const hidden = pinned.getBoundingClientRect().right + 4 - target.getBoundingClientRect().left;
    box.scrollLeft = isBefore ? 0 : box.scrollLeft - Math.max(hidden, 0);
  });
}

// Puts a button above a block of commands, which copies it. Without a clipboard, it selects the block.
function addCopyButton(block) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "copy" });
  button.textContent = "Copy";
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(block.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      button.textContent = "Selected";
    }
  });
  block.before(button);
}

document.querySelectorAll("pre").forEach(addCopyButton);
document.querySelectorAll(".scroll").forEach((box, number) => {
  makeSortable(box.querySelector("table"), `table-${number}`);
  showOverflow(box);
  keepFocusInView(box);
});
