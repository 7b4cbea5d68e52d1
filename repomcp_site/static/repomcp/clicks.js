// Makes a click do what the owner meant, once. The server checks this too; see admin/identity.py and submissions.py.
//
// Templates opt in through attributes:
//   data-confirm  A question that a button asks before it submits.
//   data-ticks    "all" or "none": what a button ticks in its fieldset.
//   data-joins    The name of a form's checkboxes, whose values are sent as one field, joined by commas.
"use strict";

const BUTTON = ".btn:not([data-copy])";
const RESUBMIT_PAUSE_MS = 5000;

// Where the pointer rests, or null. It is carried over from the last page, because the pointer may not move again.
let pointer = JSON.parse(sessionStorage.getItem("pointer"));
let isPointerDown = false;
// The URL that this page is being submitted to, if any.
let submittingTo = null;

// Returns the markup and position of the button under the pointer, or null if there is none.
function buttonUnderPointer() {
  const button = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(BUTTON);
  if (!button) return null;
  const { left, top } = button.getBoundingClientRect();
  return { html: button.outerHTML, place: `${Math.round(left)},${Math.round(top)}` };
}

// Returns whether a button has come under the pointer, or the one that was there has moved. It may simply vanish.
function hasButtonMoved(before) {
  const now = buttonUnderPointer();
  if (now) return now.html !== before?.html || now.place !== before.place;
  return before !== null && [...document.querySelectorAll(BUTTON)].some((button) => button.outerHTML === before.html);
}

// Calls `change`, and then `revert` if that moved a button under the pointer. Nothing is painted in between.
// Returns whether the change stands.
function changeUnlessButtonMoves(region, change, revert) {
  const before = buttonUnderPointer();
  // Replacing a button while it is pressed would lose the click.
  if (before && isPointerDown) return false;
  const scrollPositions = [];
  for (let element = region; element; element = element.parentElement) {
    scrollPositions.push([element, element.scrollTop]);
  }
  change();
  if (!hasButtonMoved(before)) return true;
  revert();
  for (const [element, top] of scrollPositions) element.scrollTop = top;
  return false;
}

function trackPointer(event) {
  const hasLeft = event.type === "pointerout" && !event.relatedTarget;
  pointer = hasLeft || event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
  isPointerDown = event.buttons !== 0;
}

function tickAll(button) {
  for (const box of button.closest("fieldset").querySelectorAll("input[type=checkbox]")) {
    box.checked = button.dataset.ticks === "all";
  }
}

for (const type of ["pointerover", "pointermove", "pointerdown", "pointerup", "pointerout"]) {
  document.addEventListener(type, trackPointer);
}

window.addEventListener("pagehide", () => {
  sessionStorage.setItem("pointer", JSON.stringify(pointer));
  submittingTo = null;
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.dataset.ticks) tickAll(button);
  // The second half of a double click can land on the next page, and so on another button.
  const isSecondClick = event.detail > 1 && button.form && button.type === "submit";
  if (isSecondClick || (button.dataset.confirm && !confirm(button.dataset.confirm))) event.preventDefault();
});

// Sending a form again would abandon the first response, which may hold a secret that is shown only once.
document.addEventListener("submit", (event) => {
  const url = event.submitter?.getAttribute("formaction") ?? event.target.getAttribute("action");
  if (!url?.includes("/do/")) return;
  if (url === submittingTo) {
    event.preventDefault();
    return;
  }
  submittingTo = url;
  // The owner may have stopped the page from loading.
  setTimeout(() => {
    submittingTo = null;
  }, RESUBMIT_PAUSE_MS);
});

document.addEventListener("formdata", (event) => {
  const name = event.target.dataset.joins;
  if (name) event.formData.set(name, event.formData.getAll(name).join(","));
});
