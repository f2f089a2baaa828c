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

// The list moves by itself, and at each acknowledgement. A click that was aimed before it moved is for another alarm.
{
  const SETTLE_MS = 700;
  const rowOf = (event) => event.target.closest?.(".alarms tbody tr");
  const placeOf = (event) => `${event.clientX} ${event.clientY}`;
  let pointed = {};
  let slidAt = -Infinity;

  addEventListener("pointermove", (event) => (pointed = { row: rowOf(event), place: placeOf(event) }));
  addEventListener("pointerover", (event) => {
    const row = rowOf(event);
    if (!row || !pointed.row || row === pointed.row || placeOf(event) !== pointed.place) return;
    pointed.row = row;
    slidAt = event.timeStamp;
  });
  addEventListener("click", (event) => {
    if (!event.detail || !event.target.closest(".alarms tbody button")) return; // 0 is a key, which follows the focus
    const hasSlid = event.timeStamp - slidAt < SETTLE_MS;
    if (hasSlid || event.detail > 1) event.stopPropagation();
    if (hasSlid && event.detail === 1) Quasar.Notify.create({ message: "The list has just moved. Look, and click again." });
  }, true);
}
