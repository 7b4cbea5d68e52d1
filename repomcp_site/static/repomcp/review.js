// The review page of a draft: its file list, ticks and landing form. What the owner enters is kept in the browser.
//
// Templates opt in through attributes:
//   data-keep            The name under which a field's value is kept.
//   data-tick            "all" or "none": what a button ticks among the listed files of its fieldset.
//   data-post            The URL of an action that a button runs without leaving the page.
//   data-blocks-landing  While such an element is on the page, the version that is shown can't land.
"use strict";

const review = byId("review");
const STORAGE_PREFIX = `draft:${review.dataset.draft}:`;
const TOAST_MS = 6000;
const BEHIND_REFRESH_MS = 60000;

// Each value has its own key, so that two tabs don't overwrite each other's.
const kept = {
  get: (name) => JSON.parse(localStorage.getItem(STORAGE_PREFIX + name)),
  set: (name, value) => localStorage.setItem(STORAGE_PREFIX + name, JSON.stringify(value)),
  remove: (name) => localStorage.removeItem(STORAGE_PREFIX + name),
  names: () =>
    Object.keys(localStorage)
      .filter((key) => key.startsWith(STORAGE_PREFIX))
      .map((key) => key.slice(STORAGE_PREFIX.length)),
};

let toastTimer;

function toast({ ok, message }) {
  byId("toast").textContent = message;
  byId("toast").className = ok ? "" : "bad";
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    byId("toast").hidden = true;
  }, TOAST_MS);
}

function showProblem(element, message) {
  element.textContent = message;
  element.hidden = !message;
}

// Answers are queued in the owner's session, so actions run one at a time.
let lastAction = Promise.resolve();

// Runs an action and updates the live regions. Returns { ok, message }.
function post(url, values = {}) {
  lastAction = lastAction.then(async () => {
    const fields = Object.fromEntries(new FormData(byId("action-form")));
    const own = { form_id: crypto.randomUUID(), next: review.dataset.answerUrl };
    try {
      const response = await fetch(url, { method: "POST", body: new URLSearchParams({ ...fields, ...own, ...values }) });
      const answer = await response.json();
      await showOwnChange();
      return answer;
    } catch {
      return { ok: false, message: "The server did not answer, or you are signed out. What you typed is kept." };
    }
  });
  return lastAction;
}

// Unlike `refresh`, this does not wait for the pointer to move away, because the owner expects the change.
async function showOwnChange() {
  const response = await fetch(liveUrl(), { headers: { "X-Live": "1" } }).catch(() => null);
  const newPage = parseHtml((await response?.text()) ?? "");
  for (const region of document.querySelectorAll("[data-live]")) updateRegion(region, newPage);
  refresh();
}

const ticks = [...document.querySelectorAll("#file-list input[name=ticks]")];

function keepTick(tick) {
  if (tick.checked === tick.defaultChecked) {
    kept.remove(`tick:${tick.value}`);
  } else {
    kept.set(`tick:${tick.value}`, tick.checked);
  }
}

function updateLandingForm() {
  if (!byId("land")) return;
  const count = ticks.filter((tick) => tick.checked).length;
  const files = ticks.length === 1 ? "1 file" : `${ticks.length} files`;
  byId("ticked-count").textContent = count === ticks.length ? files : `${count} of ${files}`;
  byId("unticked-warning").hidden = count === ticks.length;
  let obstacle = count ? "" : "No file is ticked. Tick the files to land in the file list.";
  if (document.querySelector("[data-blocks-landing]")) obstacle = "The draft has changed. Review its latest version.";
  showProblem(byId("land-obstacle"), obstacle);
  byId("land").querySelector("[type=submit]").disabled = Boolean(obstacle);
}

const hasTypedComment = () =>
  [...document.querySelectorAll(".composer textarea, #send textarea")].some((field) => field.value.trim());

// Returns whether the landing panel holds nothing that the owner has yet to see or decide.
function isPlainCommit() {
  const { how, message } = byId("land").elements;
  const hasCaution = byId("land-cautions").children.length > 0 || !byId("land-obstacle").hidden || hasTypedComment();
  const isAsShown = message.value === byId("commit-message")?.textContent && ticks.every((tick) => tick.checked);
  return !hasCaution && isAsShown && how.value === "commit";
}

// The model may finish, or finish again, while the page is open. A message that the owner has edited stays.
function followModelsMessage() {
  const shown = byId("commit-message");
  if (shown && byId("land") && kept.get("message") === null) byId("land").elements.message.value = shown.textContent;
}

function restoreFields() {
  if (review.dataset.state === "landed") kept.names().forEach(kept.remove);
  for (const tick of ticks) tick.checked = kept.get(`tick:${tick.value}`) ?? tick.defaultChecked;
  for (const field of document.querySelectorAll("[data-keep]")) {
    const value = kept.get(field.dataset.keep);
    if (value === null || field.disabled) continue;
    if (field.type !== "radio") {
      field.value = value;
    } else if (field.value === value) {
      field.checked = true;
    }
  }
  updateLandingForm();
}

function filterFiles(text) {
  for (const element of document.querySelectorAll("#file-list li[data-path], .file")) {
    element.hidden = !element.dataset.path.toLowerCase().includes(text.trim().toLowerCase());
  }
  let hasMatch = false;
  for (const row of [...document.querySelectorAll("#file-list :is(li[data-path], .folder)")].reverse()) {
    if (row.dataset.path) {
      hasMatch ||= !row.hidden;
    } else {
      row.hidden = !hasMatch;
      hasMatch = false;
    }
  }
}

function markCurrentFile() {
  const link = byId("file-list").querySelector(`a[href="#${currentFile()?.id}"]`);
  byId("file-list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  link?.setAttribute("aria-current", "true");
}

let behindMarkup = "";

async function showBehind() {
  if (!byId("behind") || document.hidden || !byId("offline").hidden) return;
  const response = await fetch(byId("behind").dataset.url, { redirect: "error" }).catch(() => null);
  const markup = response?.ok ? await response.text() : behindMarkup;
  if (markup === behindMarkup) return;
  behindMarkup = markup;
  byId("behind").replaceChildren(...parseHtml(markup).body.childNodes);
}

async function runButton(button) {
  const answer = await post(button.dataset.post);
  toast(answer);
  if (!answer.ok || button.id !== "mark-seen") return;
  if (new URLSearchParams(location.search).has("since")) location.href = liveUrl();
  document.querySelectorAll("#news, .dot").forEach((element) => element.remove());
}

document.addEventListener("input", ({ target }) => {
  if (target.dataset.keep) kept.set(target.dataset.keep, target.value);
  if (target.id === "file-filter") filterFiles(target.value);
  if (target.name === "ticks") keepTick(target);
  updateLandingForm();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("#file-list a[href^='#']");
  if (link) {
    event.preventDefault();
    showFile(byId(link.hash.slice(1)));
  }
  const button = event.target.closest("button");
  if (!button || event.defaultPrevented) return;
  if (button.dataset.post) runButton(button);
  if (button.popoverTargetElement?.id === "land-panel") byId("land-typing").hidden = !hasTypedComment();
  // Otherwise this button opens the panel. The second half of a double click may have been meant for another page.
  if (button.id === "commit-now" && event.detail < 2 && isPlainCommit()) {
    event.preventDefault();
    byId("land").requestSubmit();
  }
  if (button.id === "toggle-list") {
    byId("file-list").hidden = !byId("file-list").hidden;
    button.setAttribute("aria-pressed", !byId("file-list").hidden);
  }
  if (button.dataset.tick) {
    for (const tick of button.closest("fieldset").querySelectorAll("li:not([hidden]) input")) {
      tick.checked = button.dataset.tick === "all";
      keepTick(tick);
    }
    updateLandingForm();
  }
});

// File headers stick below the toolbar, whose height depends on the window and on its notice.
new ResizeObserver(() => {
  review.style.setProperty("--toolbar", `${byId("toolbar").offsetHeight}px`);
}).observe(byId("toolbar"));
new MutationObserver(updateLandingForm).observe(byId("draft-moved"), { childList: true });
byId("draft-summary").addEventListener("region-updated", followModelsMessage);

restoreFields();
showBehind();
document.addEventListener("scrollend", markCurrentFile);
window.addEventListener("focus", showBehind);
setInterval(showBehind, BEHIND_REFRESH_MS);
if (byId("first-look")) post(byId("first-look").action);
