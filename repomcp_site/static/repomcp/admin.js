// Keeps an open admin page current. The server renders and escapes all markup; this only moves it about.
"use strict";

const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const rendered = new WeakMap();

function relative(time) {
  const seconds = Math.round((time - Date.now()) / 1000);
  const size = Math.abs(seconds);
  if (seconds > 0 && size < 600) return `in ${Math.floor(size / 60)}:${String(size % 60).padStart(2, "0")}`;
  if (size < 60) return "just now";
  if (size >= 86400) return time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const amount = size < 3600 ? `${Math.floor(size / 60)} min` : `${Math.round(size / 3600)} h`;
  return seconds > 0 ? `in ${amount}` : `${amount} ago`;
}

function showTimes() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const text = relative(new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
  }
  if (byId("notify")) byId("notify").hidden = window.Notification?.permission !== "default";
}

const withoutTokens = (region) => region.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

function isInUse(region) {
  const selection = getSelection();
  const typing = region.contains(document.activeElement) && document.activeElement.matches("input, select, textarea");
  const paused = region.dataset.switch && !byId(region.dataset.switch).checked;
  return typing || paused || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// Swaps a region's content, keeping what was unfolded, focused and scrolled.
function swap(region, fresh) {
  if (!fresh || rendered.get(region) === withoutTokens(fresh)) return;
  rendered.set(region, withoutTokens(fresh));
  const folds = new Map([...region.querySelectorAll("details[data-key]")].map((each) => [each.dataset.key, each.open]));
  const focused = region.contains(document.activeElement) && document.activeElement.outerHTML;
  const log = region.querySelector(".log");
  const logTop = log && log.scrollTop + log.clientHeight < log.scrollHeight - 4 ? log.scrollTop : 1e9;
  region.replaceChildren(...fresh.childNodes);
  for (const each of region.querySelectorAll("details[data-key]")) each.open = folds.get(each.dataset.key) ?? each.open;
  [...region.querySelectorAll("a, button, summary")].find((each) => each.outerHTML === focused)?.focus();
  region.querySelector(".log")?.scrollTo(0, logTop);
  showTimes();
}

let refreshing = false;
let outdated = false;

async function refresh() {
  const regions = [...document.querySelectorAll("[data-live]")];
  outdated = true;
  if (refreshing || !regions.length || document.hidden || !byId("offline").hidden) return;
  refreshing = true;
  outdated = false;
  try {
    const response = await fetch(location.href, { headers: { "X-Live": "1" } });
    const fresh = parse(await response.text());
    for (const region of regions) if (!isInUse(region)) swap(region, fresh.getElementById(region.id));
  } catch {
    // The socket's closing tells the owner that the server is away.
  } finally {
    setTimeout(() => { refreshing = false; if (outdated) refresh(); }, 400);
  }
}

function announce(waiting) {
  byId("waiting").hidden = !waiting.length;
  byId("waiting").textContent = `${waiting.length} waiting`;
  document.title = (waiting.length ? `(${waiting.length}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  const told = JSON.parse(sessionStorage.getItem("told") ?? "[]");
  sessionStorage.setItem("told", JSON.stringify(waiting.map((each) => each.code)));
  const newest = waiting.find((each) => !told.includes(each.code));
  if (newest && window.Notification?.permission === "granted") {
    // One tag, so that a flood of requests is one notification.
    const notification = new Notification(`repomcp ${newest.code}`, { body: newest.text, tag: "repomcp", renotify: true });
    notification.onclick = () => { window.focus(); location.href = newest.url; };
  }
}

function listen(path) {
  const socket = new WebSocket(`ws://${location.host}${path}`);
  socket.onmessage = (message) => {
    const news = JSON.parse(message.data);
    byId("offline").hidden = true;
    announce(news.waiting);
    // Never away from something that the owner is deciding or typing.
    if (news.go && !document.querySelector("form.narrow, [data-previews]")) location.href = news.go;
    else refresh();
  };
  socket.onclose = () => setTimeout(() => { byId("offline").hidden = false; listen(path); }, 1500);
}

function previewWhileTyping(form) {
  let timer;
  let latest = 0;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const turn = ++latest;
      const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
      const fresh = parse(await response.text());
      if (turn === latest) for (const id of form.dataset.previews.split(" ")) swap(byId(id), fresh.getElementById(id));
    }, 700);
  });
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
  if (button?.id === "notify") Notification.requestPermission().then(showTimes);
  if (button?.dataset.copy) {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
    setTimeout(() => { button.textContent = "Copy"; }, 1500);
  }
});

document.addEventListener("DOMContentLoaded", () => {
  const header = document.querySelector("[data-socket]");
  if (!header) return;
  for (const region of document.querySelectorAll("[data-live]")) rendered.set(region, withoutTokens(region));
  document.querySelectorAll("[data-previews]").forEach(previewWhileTyping);
  document.querySelector(".log")?.scrollTo(0, 1e9);
  document.addEventListener("visibilitychange", refresh);
  byId("follow")?.addEventListener("change", refresh);
  showTimes();
  setInterval(showTimes, 1000);
  setInterval(() => document.querySelector("[data-running]") && refresh(), 1000);
  setInterval(refresh, 10000);
  listen(header.dataset.socket);
});
