// Keeps a page up to date: it fetches the page again, and swaps the parts that are marked `data-live`.
// Every page works without this.
"use strict";

const PAUSE_MS = 3000;
const TIMEOUT_MS = 20000;
const FOCUSABLE = "a[href], button";

function swap(part, fresh) {
  // Somebody is copying from it.
  if (!getSelection().isCollapsed && getSelection().containsNode(part, true)) return;
  if (part.innerHTML === fresh.innerHTML) return;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const place = [...part.querySelectorAll(FOCUSABLE)].indexOf(focused);
  const scrolled = [...part.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (!focused) return;
  const all = [...part.querySelectorAll(FOCUSABLE)];
  const same = all.find((each) => each.getAttribute("href") === focused.getAttribute("href"));
  (same ?? all[place] ?? all.at(-1))?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy's login page, or its error, is no answer of ours.
  if (!page.getElementById("as-of")) throw new Error("not a page of the console");
  const error = page.getElementById("error");
  if (error) return `This page is no longer kept up to date. ${error.textContent}`;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) swap(part, fresh);
  }
  return "";
}

async function keepUpToDate() {
  const offline = document.getElementById("offline");
  const pause = document.getElementById("pause");
  const silent = offline.textContent;
  let paused = false;
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume updates" : "Pause updates";
  });
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (paused || document.hidden) continue;
    const problem = await refresh().catch(() => silent);
    if (offline.textContent !== problem) offline.textContent = problem;
    offline.hidden = !problem;
  }
}

if (document.querySelector("[data-refresh]")) keepUpToDate();
