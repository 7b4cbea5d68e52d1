// Keeps an open admin page up to date. The server renders and escapes all markup; this script only swaps it in.
//
// Templates opt in through attributes:
//   data-live      The element, found again by its id, is replaced when the server renders it differently.
//   data-live-url  Where the live regions are fetched from, if not from the page's own URL.
//   data-switch    The id of a checkbox that pauses a live region while it is unticked.
//   data-key       Identifies a <details>, so that it stays open or closed when its region is replaced.
//   data-running   While such an element is on the page, the page refreshes every second.
//   data-previews  The ids of the regions that a form updates while the owner types.
//   data-copy      Text that a button copies to the clipboard.
"use strict";

const MINUTE_S = 60;
const HOUR_S = 3600;
const DAY_S = 86400;
const COUNTDOWN_S = 10 * MINUTE_S;

const TICK_MS = 1000;
const IDLE_REFRESH_MS = 10000;
const REFRESH_PAUSE_MS = 400;
const RECONNECT_MS = 1500;
const PREVIEW_DELAY_MS = 700;
const COPIED_LABEL_MS = 1500;

const SCROLL_END = 1e9;
const SCROLL_TOLERANCE_PX = 4;

const byId = (id) => document.getElementById(id);
const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");

// Each region's markup as the server last sent it. The element itself differs, because its times are rewritten.
const serverMarkup = new WeakMap();

// Returns text such as "in 4:59", "just now" or "3 min ago". A time a day or more away is written as a date.
function relativeTime(time) {
  const seconds = Math.round((time - Date.now()) / 1000);
  const isFuture = seconds > 0;
  const distance = Math.abs(seconds);
  const minutes = Math.floor(distance / MINUTE_S);
  if (isFuture && distance < COUNTDOWN_S) return `in ${minutes}:${String(distance % MINUTE_S).padStart(2, "0")}`;
  if (distance < MINUTE_S) return "just now";
  if (distance >= DAY_S) return time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const amount = distance < HOUR_S ? `${minutes} min` : `${Math.round(distance / HOUR_S)} h`;
  return isFuture ? `in ${amount}` : `${amount} ago`;
}

// Fills in what the server can't render: relative times, and whether to offer desktop notifications.
function renderLocalState() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const text = relativeTime(new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
  }
  const notifyButton = byId("notify");
  if (notifyButton) notifyButton.hidden = window.Notification?.permission !== "default";
}

// Returns a region's markup without CSRF tokens and form ids, which differ in every response.
function comparableMarkup(region) {
  return region.innerHTML.replace(/name="(csrfmiddlewaretoken|form_id)" value="\w+"/g, "");
}

// Returns whether replacing the region now would disturb the owner.
function isInUse(region) {
  const focused = document.activeElement;
  const selection = getSelection();
  const isTyping = region.contains(focused) && focused.matches("input, select, textarea");
  const isPaused = region.dataset.switch && !byId(region.dataset.switch).checked;
  const hasSelection = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isTyping || isPaused || hasSelection;
}

// Returns what is expanded, focused and scrolled in a region.
function saveViewState(region) {
  const sections = [...region.querySelectorAll("details[data-key]")];
  const log = region.querySelector(".log");
  const isScrolledUp = log && log.scrollTop + log.clientHeight < log.scrollHeight - SCROLL_TOLERANCE_PX;
  return {
    openByKey: new Map(sections.map((section) => [section.dataset.key, section.open])),
    focusedHtml: region.contains(document.activeElement) ? document.activeElement.outerHTML : null,
    // A log that is at its end follows new output.
    logTop: isScrolledUp ? log.scrollTop : SCROLL_END,
  };
}

function restoreViewState(region, { openByKey, focusedHtml, logTop }) {
  for (const section of region.querySelectorAll("details[data-key]")) {
    section.open = openByKey.get(section.dataset.key) ?? section.open;
  }
  const focusable = [...region.querySelectorAll("a, button, summary")];
  focusable.find((element) => element.outerHTML === focusedHtml)?.focus();
  region.querySelector(".log")?.scrollTo(0, logTop);
}

// Replaces a region's content with that of the same region in `newPage`, if it has changed.
// With `sparesPointer`, it returns false instead if that would move a button under the pointer.
function updateRegion(region, newPage, { sparesPointer = false } = {}) {
  const replacement = newPage.getElementById(region.id);
  if (!replacement) return true;
  const markup = comparableMarkup(replacement);
  if (serverMarkup.get(region) === markup) return true;
  const viewState = saveViewState(region);
  const oldNodes = [...region.childNodes];
  const show = (nodes) => {
    region.replaceChildren(...nodes);
    restoreViewState(region, viewState);
    renderLocalState();
  };
  const showNew = () => show([...replacement.childNodes]);
  if (!sparesPointer) {
    showNew();
  } else if (!changeUnlessButtonMoves(region, showNew, () => show(oldNodes))) {
    return false;
  }
  serverMarkup.set(region, markup);
  return true;
}

const liveUrl = () => document.querySelector("[data-live-url]")?.dataset.liveUrl ?? location.href;

let isRefreshing = false;
let isRefreshPending = false;

// Fetches the page again and updates its live regions. Calls made meanwhile cause one more refresh afterwards.
async function refresh() {
  const regions = [...document.querySelectorAll("[data-live]")];
  const isOffline = !byId("offline").hidden;
  if (isRefreshing || !regions.length || document.hidden || isOffline) {
    isRefreshPending = true;
    return;
  }
  isRefreshing = true;
  isRefreshPending = false;
  try {
    const response = await fetch(liveUrl(), { headers: { "X-Live": "1" } });
    const newPage = parseHtml(await response.text());
    const held = regions.filter((region) => !isInUse(region) && !updateRegion(region, newPage, { sparesPointer: true }));
    byId("held").hidden = held.length === 0;
  } catch {
    // The socket closes too when the server is unreachable, and its handler tells the owner.
  } finally {
    setTimeout(() => {
      isRefreshing = false;
      if (isRefreshPending) refresh();
    }, REFRESH_PAUSE_MS);
  }
}

// Shows the number of waiting requests and ready drafts in the header and in the tab's title.
function showWaitingCount(count) {
  byId("waiting").hidden = count === 0;
  byId("waiting").textContent = `${count} waiting`;
  const title = document.title.replace(/^\(\d+\) /, "");
  document.title = count ? `(${count}) ${title}` : title;
}

// Shows a desktop notification for the first request or ready draft that this tab has not seen yet.
function notifyOfNews({ waiting, ready }) {
  const items = [
    ...waiting.map((request) => ({ ...request, id: request.code, title: `repomcp ${request.code}` })),
    ...ready.map((draft) => ({ ...draft, title: "repomcp: a draft is ready" })),
  ];
  const seenIds = JSON.parse(sessionStorage.getItem("seenIds") ?? "[]");
  sessionStorage.setItem("seenIds", JSON.stringify(items.map((item) => item.id)));
  // A draft can wait for days, so a new tab does not announce those that were ready before it opened.
  const isNewTab = sessionStorage.getItem("hasConnected") === null;
  sessionStorage.setItem("hasConnected", "yes");
  const unseen = items.find((item) => !seenIds.includes(item.id) && (item.code || !isNewTab));
  if (!unseen || window.Notification?.permission !== "granted") return;
  // Notifications with the same tag replace each other, so a flood of requests shows as one.
  const options = { body: unseen.text, tag: unseen.code ? "repomcp" : "repomcp-draft", renotify: true };
  const notification = new Notification(unseen.title, options);
  notification.onclick = () => {
    window.focus();
    location.href = unseen.url;
  };
}

// Opens the socket that admin/live.py serves, and reopens it whenever it closes.
function connect(path) {
  const socket = new WebSocket(`ws://${location.host}${path}`);
  socket.onmessage = (message) => {
    const summary = JSON.parse(message.data);
    byId("offline").hidden = true;
    showWaitingCount(summary.waiting.length + summary.ready.length);
    notifyOfNews(summary);
    // Never navigate away from a form that the owner may be filling in.
    const hasOpenForm = document.querySelector("form.narrow, [data-previews], [data-live-url]");
    if (summary.go && !hasOpenForm) {
      location.href = summary.go;
    } else {
      refresh();
    }
  };
  socket.onclose = () => {
    setTimeout(() => {
      byId("offline").hidden = false;
      connect(path);
    }, RECONNECT_MS);
  };
}

function previewWhileTyping(form) {
  let timer;
  let latestRequest = 0;

  async function preview() {
    latestRequest += 1;
    const thisRequest = latestRequest;
    const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const newPage = parseHtml(await response.text());
    // Responses can arrive out of order.
    if (thisRequest !== latestRequest) return;
    for (const id of form.dataset.previews.split(" ")) updateRegion(byId(id), newPage);
  }

  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(preview, PREVIEW_DELAY_MS);
  });
}

async function copyToClipboard(button) {
  await navigator.clipboard.writeText(button.dataset.copy);
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, COPIED_LABEL_MS);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.id === "notify") Notification.requestPermission().then(renderLocalState);
  if (button.dataset.copy) copyToClipboard(button);
});

document.addEventListener("DOMContentLoaded", () => {
  const header = document.querySelector("[data-socket]");
  if (!header) return;
  for (const region of document.querySelectorAll("[data-live]")) serverMarkup.set(region, comparableMarkup(region));
  document.querySelectorAll("[data-previews]").forEach(previewWhileTyping);
  document.querySelector(".log")?.scrollTo(0, SCROLL_END);
  document.addEventListener("visibilitychange", refresh);
  for (const type of ["pointermove", "pointerup", "pointerout"]) {
    document.addEventListener(type, () => {
      if (!byId("held").hidden) refresh();
    });
  }
  byId("follow")?.addEventListener("change", refresh);
  renderLocalState();
  setInterval(() => {
    renderLocalState();
    if (document.querySelector("[data-running]")) refresh();
  }, TICK_MS);
  setInterval(refresh, IDLE_REFRESH_MS);
  connect(header.dataset.socket);
});
