// Keys for the alarms' pages: J and K, or the arrows, move through the list, and A acknowledges.
// A acts only on the row that has the focus, never on "the first": a new alarm may have just taken that place.

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest(".q-field, .q-dialog, .q-menu")) return;
  const rows = [...document.querySelectorAll(".alarms tbody tr")];
  const row = event.target.closest(".alarms tbody tr");
  const key = event.key.toLowerCase();
  const step = { j: 1, k: -1, ...(row && { arrowdown: 1, arrowup: -1 }) }[key];
  if (step) {
    rows[row ? rows.indexOf(row) + step : 0]?.querySelector("a").focus();
    event.preventDefault();
  } else if (key === "a" && !event.repeat) {
    (row?.querySelector("button") ?? document.querySelector("[aria-keyshortcuts=A]"))?.click();
  }
});
