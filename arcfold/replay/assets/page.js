// Joins the controls and the keys to the address, and draws what it says.

let revealed = "";

function draw() {
  if ($("filter").value !== address.q) $("filter").value = address.q;
  $("troubled").checked = Boolean(address.trouble);
  $("longest").checked = Boolean(address.order);
  $("routine").checked = Boolean(address.routine);
  for (const each of $("groups").children) each.ariaPressed = each.dataset.key === address.show;
  // First, since on a small screen the panel takes room from the lanes.
  drawDetails();
  drawIncident();
  drawOverview();
  drawLanes(address.lane !== revealed);
  // Where the page scrolls, the chart and the lanes together fill the window.
  if (chosen.lane && address.lane !== revealed) $("foot").scrollIntoView({ block: "nearest" });
  revealed = address.lane;
}

function filterBy(changes, gesture) {
  $("lanes").scrollTop = 0;
  go(changes, gesture);
}

function toFirstMatch() {
  $("lanes").focus();
  stepLane(-Infinity);
}

const pageOfRows = () => Math.max(1, Math.floor($("lanes").clientHeight / ROW) - 1);
const KEYS_OF_LANES = {
  ArrowDown: () => stepLane(1),
  ArrowUp: () => stepLane(-1),
  PageDown: () => stepLane(pageOfRows()),
  PageUp: () => stepLane(-pageOfRows()),
  End: () => stepLane(Infinity),
  Home: () => stepLane(-Infinity),
  ArrowRight: () => stepMark(1),
  ArrowLeft: () => stepMark(-1),
  Enter: () => ($("details").querySelector("details[open] summary") ?? $("details")).focus(),
};
const KEYS_OF_PAGE = {
  "+": () => zoomBy(0.5),
  "=": () => zoomBy(0.5),
  "-": () => zoomBy(2),
  "[": () => panBy(-0.25),
  "]": () => panBy(0.25),
  0: () => go(zoomedTo(...whole)),
  "/": () => $("filter").select(),
  "?": () => go({ ...NO_CHOICE, panel: "keys" }),
  Escape: () => (chosen.lane && $("details").contains(document.activeElement) ? $("lanes").focus() : chooseNothing()),
};
const KEYS_OF_FILTER = { Enter: toFirstMatch, ArrowDown: toFirstMatch };

function onKey(event) {
  // The browser's own, such as Back. Some keyboards type a bracket with AltGr or Option.
  if (event.metaKey || event.isComposing || (event.ctrlKey && !event.altKey) || (event.altKey && !"[]".includes(event.key))) return;
  const own = event.target === $("lanes") ? KEYS_OF_LANES : {};
  const action = event.target === $("filter") ? KEYS_OF_FILTER[event.key] : (own[event.key] ?? KEYS_OF_PAGE[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
}

function start() {
  const [first, last] = [dated(log.start), dated(log.end)];
  $("span").textContent = log.events ? `${first} to ${last.replace(first.slice(0, 11), "")} UTC` : "no events";
  $("ready-row").hidden = !log.ready.length;
  $("longest").parentElement.hidden = !jobLanes.length;
  const groups = Object.entries(GROUPS).filter(([group]) => allLanes.some((lane) => lane.group === group));
  redraw($("groups"), [["", "All"], ...groups].map(([show, name]) => button("", show, () => filterBy({ show }), name)));
  const tones = { waiting: "held up", starting: "starting", ready: "ready", busy: "busy", leaving: "leaving", trouble: "trouble" };
  redraw($("phases"), Object.entries(tones).map(([tone, name]) => toned(element("li", "", name), tone)));
  $("filter").oninput = () => {
    filterBy({ q: $("filter").value }, "typing");
    // On a small screen, the matches are below the window's edge.
    $("tools").scrollIntoView();
  };
  $("troubled").onchange = () => filterBy({ trouble: $("troubled").checked ? "1" : "" });
  $("longest").onchange = () => filterBy({ order: $("longest").checked ? "wait" : "" });
  $("routine").onchange = () => go({ routine: $("routine").checked ? "1" : "" });
  $("closer").onclick = KEYS_OF_PAGE["+"];
  $("further").onclick = KEYS_OF_PAGE["-"];
  $("reset").onclick = KEYS_OF_PAGE[0];
  $("help").onclick = KEYS_OF_PAGE["?"];
  $("lanes").onscroll = drawRows;
  zoomByDragging();
  addEventListener("keydown", onKey);
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawChart);
  const load = () => {
    readAddress();
    draw();
  };
  addEventListener("popstate", load);
  load();
}

start();
