// The view lives in the address's fragment, so that a reload, Back and a sent link all show the same.
// It names times and resources, never positions in this page, and so also fits a page of another span.

const FIELDS = ["from", "to", "q", "show", "trouble", "order", "routine", "incident", "lane", "at", "n", "panel"];
const SHORTEST_VIEW_S = 0.01;
const NO_CHOICE = { lane: "", at: "", n: "", panel: "" };

let address = {};
let lastGesture = "";
// What the address means.
let view = whole;
let chosen = { lane: undefined, index: -1 };
let incident = gravestIncident;

const parseTime = (text) => Date.parse(text) / 1000;
const isAt = (at, other) => Math.abs(at - other) < 0.0005;
const share = (at) => (clamp(at, ...view) - view[0]) / (view[1] - view[0]);

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  address = Object.fromEntries(FIELDS.map((name) => [name, fields.get(name) ?? ""]));
  lastGesture = "";
  interpret();
}

// Anyone can edit an address, so what does not fit the log is ignored.
function interpret() {
  const [from, to] = [Math.max(parseTime(address.from), whole[0]), Math.min(parseTime(address.to), whole[1])];
  view = to - from >= SHORTEST_VIEW_S / 2 ? [from, to] : whole;
  if (!Object.hasOwn(GROUPS, address.show)) address.show = "";
  incident = log.incidents.find((each) => isAt(each.since, parseTime(address.incident))) ?? gravestIncident;
  const lane = laneByKey.get(address.lane);
  const at = parseTime(address.at);
  const first = lane?.marks.findIndex(([each]) => isAt(each, at)) ?? -1;
  const index = first + (parseInt(address.n) || 0);
  chosen = { lane, index: first >= 0 && isAt(lane.marks[index]?.[0], at) ? index : first };
}

// A run of one gesture, such as typing, is one step for Back.
function go(changes, gesture = "") {
  Object.assign(address, changes);
  interpret();
  draw();
  const fields = FIELDS.filter((name) => address[name]).map((name) => [name, address[name]]);
  const fragment = `${new URLSearchParams(fields)}`.replaceAll("%3A", ":").replaceAll("%2F", "/");
  if (fragment === location.hash.slice(1)) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  lastGesture = gesture;
}

function zoomedTo(from, to) {
  const width = Math.max(to - from, SHORTEST_VIEW_S);
  if (width >= whole[1] - whole[0] - 0.002) return { from: "", to: "" };
  const start = clamp(from, whole[0], whole[1] - width);
  return { from: iso(start), to: iso(start + width) };
}

function zoomedAround(from, to) {
  // What took a mere moment is seen among what surrounds it.
  const room = to - from < 0.1 ? 5 : Math.max((to - Math.max(from, whole[0])) * 0.1, 0.05);
  return zoomedTo(Math.max(from - room, whole[0]), Math.min(to + room, whole[1]));
}

// Moves the zoom if the choice would be out of sight.
function choice(lane, index = -1) {
  const made = { ...NO_CHOICE, lane: lane.key };
  const [from, to] = index < 0 ? lane.extent : [lane.marks[index][0], lane.marks[index][0]];
  if (index >= 0) {
    const n = index - lane.marks.findIndex(([at]) => at === from);
    Object.assign(made, { at: iso(from), n: n ? `${n}` : "" });
  }
  if (to >= view[0] && from <= view[1]) return made;
  const half = (view[1] - view[0]) / 2;
  return { ...made, ...(index < 0 ? zoomedAround(from, to) : zoomedTo(from - half, from + half)) };
}

// From outside the lanes, where a filter may be hiding this one.
function follow(lane, at) {
  const marks = lane.marks.map(([each, weight], i) => [isAt(each, at) ? weight : -Infinity, i]);
  const [weight, index] = marks.reduce((best, each) => (each[0] > best[0] ? each : best), [-Infinity, -1]);
  const unfiltered = passesFilters(lane) ? {} : { q: "", show: "", trouble: "" };
  go({ ...unfiltered, ...choice(lane, weight > -Infinity ? index : -1) });
}

function passesFilters(lane, matches = matcher(address.q)) {
  return matches(lane) && (!address.show || lane.group === address.show) && (!address.trouble || lane.troubled);
}

function zoomBy(factor) {
  const marked = chosen.lane?.marks[chosen.index]?.[0];
  const centre = marked >= view[0] && marked <= view[1] ? marked : (view[0] + view[1]) / 2;
  const half = ((view[1] - view[0]) * factor) / 2;
  go(zoomedTo(centre - half, centre + half), "zoom");
}

function panBy(part) {
  const step = (view[1] - view[0]) * part;
  go(zoomedTo(view[0] + step, view[1] + step), "zoom");
}
